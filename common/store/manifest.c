/* The in-memory manifest; manifest_file.c reads and writes it. */
#include "common/store/manifest.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/store/writer.h"

const char *sl_record_kind_get_name(sl_record_kind kind)
{
    return kind == SL_RECORD_DATUM ? "Datum" : "AnnotatedDatum";
}

const char *sl_token_unit_get_name(sl_token_unit unit)
{
    static const char *const names[] = {[SL_TOKEN_WORDS] = "words", [SL_TOKEN_CHARACTERS] = "characters"};
    return names[unit];
}

sl_token_unit sl_token_unit_parse(const char *name)
{
    for (sl_token_unit unit = SL_TOKEN_WORDS; name && unit <= SL_TOKEN_CHARACTERS; unit++)
        if (strcmp(name, sl_token_unit_get_name(unit)) == 0)
            return unit;
    return SL_NO_TOKENS;
}

sl_short_text sl_shard_format_name(size_t shard)
{
    sl_short_text name;
    snprintf(name.text, sizeof name.text, "shard-%05zu", shard);
    return name;
}

sl_status sl_shard_get_path(sl_path *path, const char *store, size_t shard, sl_error *err)
{
    return sl_path_join(path, store, sl_shard_format_name(shard).text, err);
}

bool sl_shard_entry_is_valid(const sl_shard_entry *shard)
{
    return shard->records >= 1 && shard->records <= UINT32_MAX &&
           shard->first_record <= (uint64_t)SL_MAX_SHARDS * UINT32_MAX && shard->digest.bytes >= 1 &&
           shard->digest.bytes <= SL_MAX_SHARD_SIZE && shard->index_bytes <= UINT64_MAX / 2 / SL_MAX_SHARDS &&
           shard->index_bytes / sizeof(sl_locator) >= shard->records;
}

void sl_manifest_free(sl_manifest *manifest)
{
    free(manifest->shards);
    free(manifest->labels);
    sl_arena_free(&manifest->names);
    *manifest = (sl_manifest){0};
}

sl_status sl_manifest_count_label(sl_manifest *manifest, int32_t label, uint64_t count, sl_error *err)
{
    size_t label_count = manifest->summary.label_count, index = 0;
    for (size_t end = label_count; index < end;) {
        size_t middle = index + (end - index) / 2;
        if (manifest->labels[middle].label < label)
            index = middle + 1;
        else
            end = middle;
    }
    if (index == label_count || manifest->labels[index].label != label) {
        if (label_count == SL_MAX_LABELS)
            return sl_fail(err, SL_INVALID, "a store holds at most %d different labels", SL_MAX_LABELS);
        SL_TRY(SL_RESERVE(manifest->labels, manifest->label_capacity, label_count + 1, err));
        memmove(manifest->labels + index + 1, manifest->labels + index,
                (label_count - index) * sizeof *manifest->labels);
        manifest->labels[index] = (sl_label_count){.label = label};
        manifest->summary.labels = manifest->labels;
        manifest->summary.label_count++;
    }
    manifest->labels[index].count += count;
    return SL_OK;
}

sl_status sl_manifest_count_record(sl_manifest *manifest, const sl_record_info *info, sl_error *err)
{
    sl_store_summary *summary = &manifest->summary;
    if (summary->records++ == 0)
        summary->shape = info->shape;
    else if (memcmp(&summary->shape, &info->shape, sizeof info->shape) != 0)
        summary->shape = (sl_image_shape){0};
    summary->boxes += info->box_count;
    summary->tokens += summary->sequences ? (uint64_t)info->shape.width : 0;
    for (size_t i = 0; i < info->box_count; i++)
        SL_TRY(sl_manifest_count_label(manifest, info->boxes[i].label, 1, err));
    return summary->kind == SL_RECORD_DATUM ? sl_manifest_count_label(manifest, info->label, 1, err) : SL_OK;
}

sl_status sl_manifest_add_shard(sl_manifest *manifest, const sl_shard_entry *shard, sl_error *err)
{
    SL_TRY(SL_RESERVE(manifest->shards, manifest->shard_capacity, manifest->shard_count + 1, err));
    manifest->shards[manifest->shard_count++] = *shard;
    manifest->summary.identity += shard->identity;
    return SL_OK;
}

sl_status sl_manifest_copy_base(sl_manifest *manifest, const sl_manifest *base, sl_error *err)
{
    manifest->summary.records = base->summary.records;
    manifest->summary.boxes = base->summary.boxes;
    manifest->summary.tokens = base->summary.tokens;
    manifest->summary.shape = base->summary.shape;
    for (size_t i = 0; i < base->summary.label_count; i++)
        SL_TRY(sl_manifest_count_label(manifest, base->labels[i].label, base->labels[i].count, err));
    for (size_t i = 0; i < base->shard_count; i++)
        SL_TRY(sl_manifest_add_shard(manifest, &base->shards[i], err));
    return SL_OK;
}
