#include "train/solver/snapshot.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "common/base/files.h"
#include "common/base/log.h"
#include "common/platform/process.h"
#include "formats/caffe/blob.h"
#include "formats/caffe/path_resolver.h"
#include "train/model/model_metadata.h"

/* As in Caffe, a prefix that is absent or a directory takes the solver's name. */
static sl_status choose_prefix(const sl_document *solver, const char *output_directory, sl_path *prefix,
                               sl_error *err)
{
    const char *configured = ((const Caffe__SolverParameter *)sl_document_get_root(solver))->snapshot_prefix;
    configured = configured ? configured : "";
    if (*sl_path_get_basename(configured) &&
        (output_directory || sl_file_get_kind(configured) != SL_DIRECTORY))
        return sl_path_join(prefix, output_directory ? output_directory : "",
                            output_directory ? sl_path_get_basename(configured) : configured, err);
    const char *name = sl_path_get_basename(sl_document_get_path(solver)), *dot = strrchr(name, '.');
    SL_TRY(sl_path_format(prefix, err, "%.*s", (int)(dot ? (size_t)(dot - name) : strlen(name)), name));
    return sl_path_join(prefix, output_directory ? output_directory : configured, prefix->text, err);
}

static sl_status check_writable(const char *prefix, sl_error *err)
{
    sl_path directory, probe;
    SL_TRY(sl_path_get_parent(&directory, prefix, err));
    SL_TRY(sl_make_directories(directory.text, err));
    SL_TRY(sl_path_format(&probe, err, "%s_probe_%lu.solverstate", prefix, sl_process_get_id()));
    SL_TRY(sl_write_file(probe.text, (sl_bytes){(const uint8_t *)"", 1}, err));
    return sl_remove(probe.text, err);
}

sl_status sl_snapshot_prepare(const sl_document *solver, const char *output_directory, sl_path *prefix,
                              sl_error *err)
{
    SL_TRY(choose_prefix(solver, output_directory, prefix, err));
    sl_status status = check_writable(prefix->text, err);
    if (status != SL_OK)
        return sl_fail_with_prefix(
            err, status, "snapshots cannot be written as %s_iter_N (--out DIR moves them)", prefix->text);
    return SL_OK;
}

static sl_status hash_file(const char *path, uint64_t *digest, sl_error *err)
{
    sl_buffer content = {0};
    sl_status status = sl_read_file(path, INT32_MAX, &content, err);
    if (status == SL_OK)
        *digest = XXH3_64bits(content.data, content.size);
    sl_buffer_free(&content);
    return status;
}

static sl_status attach_history(Caffe__SolverState *state, const sl_net *net,
                                const sl_optimizer_history *history, sl_arena *arena, sl_error *err)
{
    const sl_net_info *info = sl_net_get_info(net);
    state->n_history = history->count * info->parameter_count;
    state->history = sl_arena_alloc(arena, state->n_history, sizeof *state->history);
    if (!state->history)
        return sl_fail_memory(err);
    for (size_t i = 0; i < state->n_history; i++) {
        const sl_shape *shape = &info->parameters[i % info->parameter_count].shape;
        sl_blob *blob = sl_arena_alloc(arena, 1, sizeof *blob);
        float *values = sl_arena_alloc(arena, sl_shape_count_elements(shape), sizeof *values);
        if (!blob || !values)
            return sl_fail_memory(err);
        SL_TRY(sl_net_read_parameter(net, i % info->parameter_count,
                                     history->buffers[i / info->parameter_count], values, err));
        state->history[i] = sl_blob_fill(blob, shape->sizes, shape->axes, values);
    }
    return SL_OK;
}

sl_status sl_snapshot_write(const char *prefix, const Caffe__SolverState *state, const sl_model *model,
                            const sl_optimizer_history *history, sl_snapshot *written, sl_error *err)
{
    sl_snapshot files;
    SL_TRY(sl_path_format(&files.weights, err, "%s_iter_%d.caffemodel", prefix, state->iter));
    SL_TRY(sl_path_format(&files.state, err, "%s_iter_%d.solverstate", prefix, state->iter));
    sl_log("Snapshotting to binary proto file %s", files.weights.text);
    sl_model_metadata metadata;
    SL_TRY(
        sl_net_save_weights(model->net, sl_model_metadata_init(model, &metadata), files.weights.text, err));

    Caffe__SolverState full_state = *state;
    full_state.has_iter = full_state.has_current_step = full_state.has_minimum_loss =
        full_state.has_iter_last_event = true;
    full_state.has_seed = full_state.has_shuffle = full_state.has_learned_net_digest = true;
    full_state.learned_net = files.weights.text;
    SL_TRY(hash_file(files.weights.text, &full_state.learned_net_digest, err));

    sl_log("Snapshotting solver state to binary proto file %s", files.state.text);
    sl_arena arena = {0};
    sl_status status = attach_history(&full_state, model->net, history, &arena, err);
    if (status == SL_OK)
        status = sl_message_write(files.state.text, &full_state.base, err);
    sl_arena_free(&arena);
    if (status == SL_OK)
        *written = files;
    return status;
}

sl_status sl_snapshot_read(const char *path, sl_document **saved, sl_error *err)
{
    if (sl_ends_with_ignore_case(path, ".caffemodel"))
        return sl_fail(err, SL_USAGE, "%s holds only weights; resume from its .solverstate, or use --weights",
                       path);
    sl_document *document;
    SL_TRY(sl_document_read_binary(path, &caffe__solver_state__descriptor, &document, err));
    const Caffe__SolverState *state = sl_document_get_root(document);
    if (!state->has_iter || state->iter < 0 || state->current_step < 0 || !state->learned_net) {
        sl_document_close(document);
        return sl_fail(err, SL_CORRUPT, "%s is corrupt or is not a solver state; use another snapshot", path);
    }
    *saved = document;
    return SL_OK;
}

static sl_status find_weights(const sl_document *saved, sl_path *weights_path, sl_error *err)
{
    const Caffe__SolverState *state = sl_document_get_root(saved);
    const char *path = sl_document_get_path(saved);
    /* We write both files to one directory. If they were moved, the old path may hold another run's
     * weights. */
    SL_TRY(sl_path_get_parent(weights_path, path, err));
    SL_TRY(sl_path_join(weights_path, weights_path->text, sl_path_get_basename(state->learned_net), err));
    if (!state->has_learned_net_digest || sl_file_get_kind(weights_path->text) != SL_FILE) {
        sl_status status = sl_resolve_path(state->learned_net, SL_FILE, path, weights_path, err);
        if (status != SL_OK)
            return sl_fail_with_prefix(err, status, "%s needs its weights beside it", path);
    }
    if (!state->has_learned_net_digest)
        return SL_OK;
    uint64_t digest;
    SL_TRY(hash_file(weights_path->text, &digest, err));
    if (digest != state->learned_net_digest)
        return sl_fail(err, SL_CORRUPT,
                       "%s has changed since %s was written; use another snapshot, or start from these "
                       "weights with --weights",
                       weights_path->text, path);
    return SL_OK;
}

static sl_status restore_blob(const Caffe__BlobProto *blob, const sl_net *net, size_t parameter,
                              float *history, sl_error *err)
{
    const sl_shape *shape = &sl_net_get_info(net)->parameters[parameter].shape;
    SL_TRY(sl_blob_check_shape(blob, shape->sizes, shape->axes, err));
    float *values = calloc(sl_shape_count_elements(shape), sizeof *values);
    if (!values)
        return sl_fail_memory(err);
    sl_status status = sl_blob_read_values(blob, values, sl_shape_count_elements(shape), err);
    if (status == SL_OK)
        status = sl_net_write_parameter(net, parameter, history, values, err);
    free(values);
    return status;
}

sl_status sl_snapshot_restore(const sl_document *saved, sl_net *net, const sl_optimizer_history *history,
                              sl_snapshot *restored, sl_error *err)
{
    const Caffe__SolverState *state = sl_document_get_root(saved);
    const sl_net_info *info = sl_net_get_info(net);
    const char *path = sl_document_get_path(saved);
    size_t count = info->parameter_count;
    if (state->n_history != history->count * count)
        return sl_fail(err, SL_INVALID,
                       "%s holds the history of %zu blobs, but the net has %zu: it comes from another net or "
                       "kind of solver; start from its weights with --weights",
                       path, state->n_history, history->count * count);
    for (size_t i = 0; i < state->n_history; i++) {
        sl_status status = restore_blob(state->history[i], net, i % count, history->buffers[i / count], err);
        if (status != SL_OK)
            return sl_fail_with_prefix(err, status, "%s: the history of layer '%s'", path,
                                       info->parameters[i % count].layer->name);
    }
    SL_TRY(sl_path_format(&restored->state, err, "%s", path));
    SL_TRY(find_weights(saved, &restored->weights, err));
    sl_log("Resuming from %s at iteration %d, with the weights in %s", path, state->iter,
           restored->weights.text);
    return sl_net_load_weights(net, restored->weights.text, err);
}
