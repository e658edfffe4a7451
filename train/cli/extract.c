#include <inttypes.h>
#include <stdio.h>

#include "common/base/comma_list.h"
#include "common/platform/process.h"
#include "train/cli/commands.h"
#include "train/cli/feature_file.h"
#include "train/cli/net_options.h"
#include "train/cli/results.h"
#include "train/evaluation/evaluator.h"
#include "train/model/blobs.h"

typedef struct extraction {
    cli_net net;
    shared_options shared;
    const char *weights, *blob_list, *path_list, *format;
    int64_t iterations;

    char **blobs, **paths;
    feature_file *files;
    size_t count;
    sl_evaluator evaluator;
    float *values; /* Holds one batch of the largest blob. */
} extraction;

/* Returns the blob's shape with its rows on axis 0. A scalar is one row, and leading axes of size 1 that
 * cannot be the batch axis, such as those of detections, are dropped. */
static sl_status get_row_shape(const extraction *e, const sl_net *net, size_t blob, sl_shape *shape,
                               sl_error *err)
{
    sl_shape full_shape;
    SL_TRY(sl_net_get_blob_shape(e->evaluator.model->net, e->blobs[blob], &full_shape, err));
    SL_TRY(sl_net_get_blob_shape(net, e->blobs[blob], shape, err));
    int first = 0;
    const sl_model *model = e->evaluator.model;
    while (model->feed_count && model->feeds->shape.batch > 1 && first + 1 < full_shape.axes &&
           full_shape.sizes[first] == 1)
        first++;
    *shape = full_shape.axes ? sl_shape_slice(shape, first, shape->axes) : (sl_shape){1, {1}};
    return SL_OK;
}

/* Extends *shape to cover all batches. */
static sl_status compute_total_shape(const extraction *e, size_t blob, sl_shape *shape, sl_error *err)
{
    const sl_evaluator *evaluator = &e->evaluator;
    uint64_t rows = evaluator->batches * (uint64_t)shape->sizes[0];
    if (evaluator->remainder_net) {
        sl_shape last;
        SL_TRY(get_row_shape(e, evaluator->remainder_net, blob, &last, err));
        rows += (uint64_t)last.sizes[0];
        last.sizes[0] = shape->sizes[0];
        if (!sl_shape_equal(&last, shape))
            return sl_fail(err, SL_UNSUPPORTED,
                           "the rows of blob '%s' are shorter in the last batch; give a --batch-size that "
                           "divides the %" PRIu64 " records",
                           e->blobs[blob], evaluator->records);
    }
    if (rows > INT32_MAX)
        return sl_fail(err, SL_UNSUPPORTED, "blob '%s' would have more than %d rows; give fewer --iterations",
                       e->blobs[blob], INT32_MAX);
    shape->sizes[0] = (int)rows;
    return SL_OK;
}

static sl_status open_files(extraction *e, sl_error *err)
{
    size_t max_count = 0;
    for (size_t i = 0; i < e->count; i++) {
        sl_shape shape;
        SL_TRY(get_row_shape(e, e->evaluator.model->net, i, &shape, err));
        max_count = SL_MAX(max_count, sl_shape_count_elements(&shape));
        SL_TRY(compute_total_shape(e, i, &shape, err));
        SL_TRY(feature_file_open(&e->files[i], e->paths[i], e->format, shape, err));
    }
    e->values = sl_arena_alloc(&e->net.arena, max_count, sizeof *e->values);
    return e->values ? SL_OK : sl_fail_memory(err);
}

static sl_status write_batch(extraction *e, sl_net *net, sl_error *err)
{
    for (size_t i = 0; i < e->count; i++) {
        sl_shape shape;
        SL_TRY(get_row_shape(e, net, i, &shape, err));
        SL_TRY(sl_net_read_blob(net, e->blobs[i], e->values, err));
        SL_TRY(feature_file_add(&e->files[i], e->values, (size_t)shape.sizes[0], err));
    }
    return SL_OK;
}

static sl_status write_batches(extraction *e, sl_progress *progress, sl_error *err)
{
    SL_TRY(sl_evaluator_start(&e->evaluator, err));
    while (progress->done < e->evaluator.records) {
        if (sl_is_interrupted())
            return sl_fail(err, SL_INTERRUPTED, "interrupted; nothing was written");
        sl_net *net;
        uint64_t done = progress->done;
        SL_TRY(sl_evaluator_step(&e->evaluator, &done, &net, err));
        SL_TRY(write_batch(e, net, err));
        sl_progress_add(progress, done - progress->done);
    }
    return SL_OK;
}

static sl_status print_result(const extraction *e, sl_error *err)
{
    for (size_t i = 0; i < e->count && !e->shared.json; i++)
        printf("%s: %s in %s\n", e->blobs[i], sl_shape_format(&e->files[i].shape).text, e->paths[i]);
    if (!e->shared.json)
        return SL_OK;
    json_t *blobs = json_array();
    for (size_t i = 0; i < e->count; i++)
        blobs = sl_json_append(blobs, json_pack("{s:s, s:s, s:o}", "name", e->blobs[i], "path", e->paths[i],
                                                "shape", shape_to_json(&e->files[i].shape)));
    return sl_json_print(json_pack("{s:I, s:o}", "records", (json_int_t)e->evaluator.records, "blobs", blobs),
                         err);
}

static sl_status parse_lists(extraction *e, sl_error *err)
{
    size_t blobs, paths;
    SL_TRY(sl_split_comma_list(e->blob_list, &e->net.arena, &e->blobs, &blobs, err));
    SL_TRY(sl_split_comma_list(e->path_list, &e->net.arena, &e->paths, &paths, err));
    if (!blobs || blobs != paths)
        return sl_fail(err, SL_USAGE, "%zu blobs but %zu outputs; give one output for each blob", blobs,
                       paths);
    e->files = sl_arena_alloc(&e->net.arena, blobs, sizeof *e->files);
    if (!e->files)
        return sl_fail_memory(err);
    e->count = blobs;
    return SL_OK;
}

static sl_status extract_features(extraction *e, sl_error *err)
{
    SL_TRY(parse_lists(e, err));
    sl_model_options options;
    SL_TRY(open_cli_net(&e->net, &e->shared, CAFFE__PHASE__TEST, &options, err));
    SL_TRY(sl_evaluator_init_trained(&e->evaluator, &options, e->weights, (int)e->iterations, SL_VOC07, false,
                                     err));
    const char *const *names = (const char *const *)e->blobs;
    SL_TRY(sl_net_keep_blobs(e->evaluator.model->net, names, e->count, false, err));
    if (e->evaluator.remainder_net)
        SL_TRY(sl_net_keep_blobs(e->evaluator.remainder_net, names, e->count, false, err));

    sl_install_interrupt_handler();
    SL_TRY(open_files(e, err));
    sl_progress progress = sl_progress_start("Extracting", "records", e->evaluator.records);
    SL_TRY(write_batches(e, &progress, err));
    sl_progress_finish(&progress);
    for (size_t i = 0; i < e->count; i++)
        SL_TRY(feature_file_finalize(&e->files[i], err));
    for (size_t i = 0; i < e->count; i++)
        SL_TRY(feature_file_commit(&e->files[i], err));
    return print_result(e, err);
}

/* The operands of Caffe's extract_features. */
static sl_status parse_operands(extraction *e, int count, char **args, sl_error *err)
{
    bool on_gpu = count > 6 && sl_equals_ignore_case(args[6], "GPU");
    if (count < 6 || e->weights || e->net.path || e->blob_list || e->path_list ||
        (count > 6 && !on_gpu && !sl_equals_ignore_case(args[6], "CPU")) ||
        !(sl_parse_integer(args[4], &e->iterations) && e->iterations > 0 && e->iterations <= INT32_MAX))
        return sl_fail(
            err, SL_USAGE,
            "give either options, or WEIGHTS MODEL BLOBS OUTPUTS BATCHES lmdb|leveldb [CPU|GPU [N]]");
    e->weights = args[0];
    e->net.path = args[1];
    e->blob_list = args[2];
    e->path_list = args[3];
    e->format = args[5];
    if (!on_gpu)
        return SL_OK;
    e->shared.device.backend = "cuda";
    return parse_gpu(count > 7 ? args[7] : "0", &e->shared.device.gpu, err);
}

sl_status run_extract(int argc, char **argv, sl_error *err)
{
    extraction e = {.format = "lmdb"};
    const sl_option command_options[] = {
        {"model", "FILE", "the net's prototxt", .text = &e.net.path},
        {"weights", "FILE", "the .caffemodel, or several with commas between", .text = &e.weights},
        {"blobs", "A,B", "the blobs to save; 'train summary' lists them", .text = &e.blob_list},
        {"out", "A,B", "for each blob, a .npy file or a database", .text = &e.path_list},
        {"format", nullptr, "the kind of database (default: lmdb)", .text = &e.format,
         .choices = SL_STORE_BACKENDS},
        {"iterations", "N", "run at most this many batches (default: every record)", .integer = &e.iterations,
         .min = 1},
        NET_STATE_OPTIONS(e.net),
        {0},
    };
    sl_syntax syntax = {
        .usage = "train extract --model FILE --weights FILE --blobs A,B --out A,B [options]",
        .description =
            "Runs the test net over its records, in key order, and saves the values of some blobs. It also\n"
            "takes the arguments of Caffe's extract_features.",
        .examples = "  train extract --model net.prototxt --weights net.caffemodel --blobs ip1,label --out "
                    "x.npy,y.npy\n"
                    "  train extract net.caffemodel net.prototxt fc7 features 10 leveldb\n",
        .options = command_options,
        .max_operands = 8,
    };
    SL_TRY(parse_options(syntax, &e.shared, &argc, argv, err));
    if (argc)
        SL_TRY(parse_operands(&e, argc, argv, err));
    if (!e.net.path || !e.weights || !e.blob_list || !e.path_list)
        return sl_fail(err, SL_USAGE, "an option is missing; usage: %s", syntax.usage);
    sl_status status = extract_features(&e, err);
    for (size_t i = 0; i < e.count; i++)
        feature_file_close(&e.files[i]);
    sl_evaluator_free(&e.evaluator);
    close_cli_net(&e.net);
    return status;
}
