#include "tests/fuzz/store_driver.h"

#include "common/store/manifest.h"
#include "common/store/verify.h"

static void touch_info(const sl_record_info *info)
{
    fuzz_touch_memory(info->key.data, info->key.size);
    fuzz_touch_memory(info->source.data, info->source.size);
    fuzz_touch_memory(info->original_id.data, info->original_id.size);
    fuzz_touch_memory(info->boxes, info->box_count * sizeof *info->boxes);
}

static sl_status touch_salvaged(void *, const sl_salvaged_record *record, sl_error *)
{
    touch_info(&record->info);
    fuzz_touch_memory(record->value.data, record->value.size);
    return SL_OK;
}

static sl_status record_error(void *corrupt, const char *message, sl_error *)
{
    REQUIRE(*message);
    *(bool *)corrupt = true;
    return SL_OK;
}

static sl_status record_corruption(void *corrupt, const sl_corruption *corruption, sl_error *err)
{
    return record_error(corrupt, corruption->message, err);
}

sl_salvage_visitor fuzz_create_salvage_visitor(bool *corrupt)
{
    return (sl_salvage_visitor){touch_salvaged, record_corruption, corrupt};
}

static sl_status count_record(void *totals, uint64_t, const sl_record_info *info, sl_error *err)
{
    touch_info(info);
    return sl_manifest_count_record(totals, info, err);
}

/* Adds the records to the manifest's own totals, as an append would. */
static sl_status read_store(sl_store *store, sl_manifest *totals, sl_buffer *value, bool *corrupt)
{
    const sl_manifest *manifest = sl_store_get_manifest(store);
    if (!manifest->summary.bare)
        json_decref(sl_manifest_to_json(manifest));
    for (size_t shard = 0; shard < manifest->shard_count; shard++)
        SL_TRY(sl_store_verify_shard(store, shard, nullptr, record_error, corrupt, &fuzz_error));
    SL_TRY(sl_manifest_copy_base(totals, manifest, &fuzz_error));
    SL_TRY(sl_store_visit(store, 0, sl_store_count_records(store), count_record, totals, &fuzz_error));
    for (uint64_t record = 0; record < sl_store_count_records(store); record++)
        SL_TRY(sl_store_read(store, record, value, &fuzz_error));
    return sl_store_read_key(store, sl_store_count_records(store) - 1, value, &fuzz_error);
}

bool fuzz_exercise_store(const char *directory)
{
    sl_store *store = nullptr;
    sl_manifest manifest = {0};
    sl_buffer value = {0};
    bool corrupt = false;
    bool valid = sl_store_open(directory, &store, &fuzz_error) == SL_OK &&
                 read_store(store, &manifest, &value, &corrupt) == SL_OK;
    sl_buffer_free(&value);
    sl_manifest_free(&manifest);
    sl_store_close(store);
    sl_salvage_visitor visitor = fuzz_create_salvage_visitor(&corrupt);
    valid &= sl_store_salvage(directory, &manifest, &visitor, &fuzz_error) == SL_OK;
    sl_manifest_free(&manifest);
    return valid && !corrupt;
}
