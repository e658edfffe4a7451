#include "train/model/blobs.h"

#include "train/model/internal.h"

size_t sl_net_get_top_count(const sl_net *net)
{
    return net->blob_count;
}

sl_net_top sl_net_get_top(const sl_net *net, size_t index)
{
    const sl_net_blob *blob = &net->blobs[index];
    return (sl_net_top){blob->name, blob->view.shape, blob->layer};
}

sl_short_text sl_net_suggest_blob_name(const sl_net *net, const char *name)
{
    sl_suggester speller = {.input = name};
    for (size_t i = 0; i < net->blob_count; i++)
        if (net->blobs[i].layer->n_top)
            sl_suggester_add_candidate(&speller, net->blobs[i].name);
    return sl_suggester_format_hint(&speller);
}

static sl_status find_blob(const sl_net *net, const char *name, sl_net_blob **blob, sl_error *err)
{
    *blob = sl_string_map_get(&net->blobs_by_name, name);
    if (*blob)
        return SL_OK;
    sl_short_text hint = sl_net_suggest_blob_name(net, name);
    return sl_fail(err, SL_NOT_FOUND, "%s: the net has no blob '%s'%s", sl_document_get_path(net->document),
                   name, *hint.text ? hint.text : "; 'train summary' lists the tops");
}

sl_status sl_net_get_blob_shape(const sl_net *net, const char *name, sl_shape *shape, sl_error *err)
{
    sl_net_blob *blob;
    SL_TRY(find_blob(net, name, &blob, err));
    *shape = blob->view.shape;
    return SL_OK;
}

sl_status sl_net_keep_blobs(sl_net *net, const char *const *names, size_t count, bool gradients,
                            sl_error *err)
{
    if (gradients && !net->options.backward)
        return sl_fail(err, SL_USAGE, "%s: the net has no backward pass, and so no gradients to keep",
                       sl_document_get_path(net->document));
    sl_net_blob *blob;
    for (size_t i = 0; names && i < count; i++)
        SL_TRY(find_blob(net, names[i], &blob, err));
    for (size_t i = 0; i < (names ? count : net->blob_count); i++) {
        blob = sl_string_map_get(&net->blobs_by_name, names ? names[i] : net->blobs[i].name);
        if (!blob) /* A loss without a top. */
            continue;
        blob->kept = true;
        blob->origin->gradient_kept |= gradients;
    }
    return sl_net_recompile(net, err);
}

static sl_status fail_not_kept(const sl_net *net, const char *kind, const char *name, sl_error *err)
{
    return sl_fail(err, SL_USAGE, "%s: the %s of blob '%s' were not kept; ask for them before the pass",
                   sl_document_get_path(net->document), kind, name);
}

sl_status sl_net_read_blob(sl_net *net, const char *name, float *values, sl_error *err)
{
    sl_net_blob *blob;
    SL_TRY(find_blob(net, name, &blob, err));
    const sl_view *view = &blob->view;
    if (!net->graph.tensors[view->tensor].kept)
        return fail_not_kept(net, "values", name, err);
    return sl_net_download(net, sl_download, &view->shape, view->channels_last,
                           sl_program_get_address(net->program, view->tensor), values, err);
}

sl_status sl_net_read_blob_gradient(sl_net *net, const char *name, float *values, sl_error *err)
{
    sl_net_blob *blob;
    SL_TRY(find_blob(net, name, &blob, err));
    if (!blob->origin->gradient_kept)
        return fail_not_kept(net, "gradients", name, err);
    return sl_net_download_gradient(net, &blob->origin->view, values, err);
}
