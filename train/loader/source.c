#include "train/loader/source.h"

#include <inttypes.h>

#include "formats/caffe/data_layer.h"
#include "formats/caffe/path_resolver.h"
#include "train/loader/image_list.h"

static sl_status locate_source(const sl_document *document, const Caffe__LayerParameter *layer,
                               sl_path *resolved_path, sl_error *err)
{
    sl_data_settings data = sl_layer_get_data_settings(layer);
    sl_file_kind kind = sl_layer_get_image_data_param(layer) ? SL_FILE : SL_DIRECTORY;
    sl_status status =
        data.source ? sl_resolve_path(data.source, kind, sl_document_get_path(document), resolved_path, err)
                    : sl_fail(err, SL_NOT_FOUND, "the layer has no %s { source }", data.block_name);
    if (status == SL_OK)
        return SL_OK;
    return sl_fail(err, status, "%s: %s; name a %s with --train-data or --test-data",
                   sl_document_get_location(document, data.block, "source").text, err->message,
                   kind == SL_FILE ? "list or a store" : "store");
}

sl_status sl_source_open_store(const sl_document *document, const Caffe__LayerParameter *layer,
                               const char *path, sl_store **store, sl_error *err)
{
    sl_path resolved_path;
    if (!path) {
        SL_TRY(locate_source(document, layer, &resolved_path, err));
        path = resolved_path.text;
    }
    const Caffe__ImageDataParameter *images = sl_layer_get_image_data_param(layer);
    sl_status status =
        images && sl_file_get_kind(path) == SL_FILE
            ? sl_image_list_open(path, images->root_folder, sl_document_get_path(document), store, err)
            : sl_store_open(path, store, err);
    return status == SL_NOT_FOUND && sl_file_get_kind(path) != SL_ABSENT ? SL_CORRUPT : status;
}

sl_status sl_source_read(sl_store *store, uint64_t record_index, sl_source_record *record, sl_error *err)
{
    sl_status status = sl_store_read(store, record_index, &record->bytes, err);
    if (status != SL_OK)
        return status == SL_NOT_FOUND ? SL_CORRUPT
                                      : status; /* A missing shard is corruption of the source. */
    return sl_source_prefix_error(
        store, record_index, sl_record_view(sl_buffer_get_bytes(&record->bytes), &record->view, err), err);
}

void sl_source_record_free(sl_source_record *record)
{
    sl_buffer_free(&record->bytes);
    sl_record_free(&record->view);
}

sl_short_text sl_source_get_key(sl_store *store, uint64_t record)
{
    sl_short_text out = {"?"};
    sl_buffer key = {0};
    sl_error ignored;
    if (sl_store_read_key(store, record, &key, &ignored) == SL_OK)
        for (size_t i = 0; i < SL_MIN(key.size, sizeof out.text - 1); i++)
            out.text[i] = (char)(key.data[i] < ' ' || key.data[i] == 0x7f ? '?' : key.data[i]);
    sl_buffer_free(&key);
    return out;
}

sl_status sl_source_prefix_error(sl_store *store, uint64_t record, sl_status status, sl_error *err)
{
    if (status != SL_OK)
        sl_error_add_prefix(err, "%s: record %" PRIu64 " (key %s)", sl_store_get_path(store), record,
                            sl_source_get_key(store, record).text);
    return status;
}
