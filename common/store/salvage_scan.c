#include "common/store/salvage_scan.h"

#include <stdlib.h>
#include <string.h>

#include "common/store/comparators.h"

sl_status sl_salvage_candidates_add(sl_salvage_candidates *candidates, sl_salvage_candidate candidate,
                                    sl_error *err)
{
    SL_TRY(SL_RESERVE(candidates->items, candidates->capacity, candidates->count + 1, err));
    candidate.key.data = (const uint8_t *)sl_arena_strndup(
        &candidates->keys, (const char *)candidate.key.data, candidate.key.size);
    if (!candidate.key.data)
        return sl_fail_memory(err);
    candidates->items[candidates->count++] = candidate;
    return SL_OK;
}

static int compare_key_and_priority(const void *first, const void *second)
{
    const sl_salvage_candidate *a = first, *b = second;
    int order = sl_bytes_compare(a->key, b->key);
    return order ? order : (a->priority < b->priority) - (a->priority > b->priority);
}

void sl_salvage_candidates_deduplicate(sl_salvage_candidates *candidates)
{
    if (!candidates->count)
        return;
    sl_salvage_candidate *items = candidates->items;
    qsort(items, candidates->count, sizeof *items, compare_key_and_priority);
    size_t unique_count = 1;
    for (size_t i = 1; i < candidates->count; i++)
        if (sl_bytes_compare(items[i].key, items[unique_count - 1].key) != 0)
            items[unique_count++] = items[i];
    candidates->count = unique_count;
}

void sl_salvage_candidates_free(sl_salvage_candidates *candidates)
{
    free(candidates->items);
    sl_arena_free(&candidates->keys);
}

sl_status sl_salvage_report(const sl_salvage_visitor *visitor, sl_status status, sl_corruption corruption,
                            sl_error *err)
{
    if (status == SL_OK || status == SL_NO_MEMORY)
        return status;
    sl_error cause = *err;
    /* Strip the remedy from the message, since salvaging is the remedy. */
    char *remedy = strrchr(cause.message, ';');
    if (remedy && remedy[1] == ' ')
        *remedy = 0;
    corruption.message = cause.message;
    return visitor->on_corruption(visitor->context, &corruption, err);
}
