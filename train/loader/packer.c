#include "train/loader/packer.h"

#include <stdlib.h>

#include "common/base/arena.h"
#include "train/loader/source.h"

typedef struct stream {
    uint32_t slots, consumed; /* Of its sequence. */
    bool loaded;
    sl_source_record record;
} stream;

struct sl_packer {
    sl_store *store;
    const sl_order *order;
    uint32_t *lengths; /* By record. */
    sl_packer_shape shape;
    stream *streams;
    uint64_t *records;                                    /* The latest of each stream. */
    uint64_t first_sequence, next_sequence, end_sequence; /* Sequence positions in the order. */
    sl_packed_batch batch;
    sl_arena arena;
};

static sl_status store_length(void *lengths, uint64_t record, const sl_record_info *info, sl_error *)
{
    ((uint32_t *)lengths)[record] = (uint32_t)SL_MAX(info->shape.width, 0);
    return SL_OK;
}

static sl_status init_packer(sl_packer *packer, sl_error *err)
{
    sl_arena *arena = &packer->arena;
    uint64_t records = sl_store_count_records(packer->store);
    for (int top = 0; top < SL_SEQUENCE_TOPS; top++)
        if (!(packer->batch.tops[top] =
                  sl_arena_alloc(arena, packer->shape.steps * packer->shape.local_streams, sizeof(float))))
            return sl_fail_memory(err);
    packer->records = sl_arena_alloc(arena, packer->shape.streams, sizeof *packer->records);
    packer->streams = sl_arena_alloc(arena, packer->shape.streams, sizeof *packer->streams);
    packer->lengths = sl_arena_alloc(arena, records, sizeof *packer->lengths);
    if (!packer->records || !packer->streams || !packer->lengths)
        return sl_fail_memory(err);
    packer->batch.records = packer->records + packer->shape.first_local;
    return sl_store_visit(packer->store, 0, records, store_length, packer->lengths, err);
}

sl_status sl_packer_open(sl_store *store, const sl_order *order, sl_packer_shape shape, sl_packer **packer,
                         sl_error *err)
{
    sl_packer *new_packer = malloc(sizeof *new_packer);
    if (!new_packer)
        return sl_fail_memory(err);
    *new_packer = (sl_packer){.store = store, .order = order, .shape = shape};
    sl_status status = init_packer(new_packer, err);
    if (status == SL_OK)
        *packer = new_packer;
    else
        sl_packer_close(new_packer);
    return status;
}

void sl_packer_close(sl_packer *packer)
{
    if (!packer)
        return;
    for (size_t n = 0; packer->streams && n < packer->shape.streams; n++)
        sl_source_record_free(&packer->streams[n].record);
    sl_arena_free(&packer->arena);
    free(packer);
}

/* How many slots of one sequence stream `n` fills from `step` on; 0 if there are no more sequences. */
static uint32_t start_next_run(sl_packer *packer, size_t n, size_t step)
{
    stream *s = &packer->streams[n];
    if (s->consumed == s->slots && step < packer->shape.steps &&
        packer->next_sequence < packer->end_sequence) {
        uint64_t record = packer->records[n] = sl_order_get_record(packer->order, packer->next_sequence++);
        s->slots = packer->lengths[record] + 1;
        s->consumed = 0;
        s->loaded = false;
    }
    return (uint32_t)SL_MIN(s->slots - s->consumed, packer->shape.steps - step);
}

/* Advances streams [first, end) by one batch, and returns the slots that they use. */
static uint64_t skip_streams(sl_packer *packer, size_t first, size_t end)
{
    uint64_t used = 0;
    for (size_t n = first; n < end; n++) {
        size_t step = 0;
        for (uint32_t run; (run = start_next_run(packer, n, step)); step += run)
            packer->streams[n].consumed += run;
        used += step;
    }
    return used;
}

void sl_packer_skip_sequences(sl_packer *packer, uint64_t sequences)
{
    packer->first_sequence = sequences;
}

sl_packing_stats sl_packer_start(sl_packer *packer, uint64_t batches, uint64_t sequences)
{
    packer->next_sequence = packer->first_sequence;
    packer->end_sequence = sequences;
    for (size_t n = 0; n < packer->shape.streams; n++)
        packer->streams[n].slots = packer->streams[n].consumed = 0;
    sl_packing_stats skipped = {0};
    for (uint64_t used; skipped.batches < batches && (used = skip_streams(packer, 0, packer->shape.streams));
         skipped.batches++)
        skipped.used_slots += used;
    return skipped;
}

static sl_status load_sequence(const sl_packer *packer, uint64_t record, stream *s, sl_error *err)
{
    SL_TRY(sl_source_read(packer->store, record, &s->record, err));
    const sl_datum *datum = &s->record.view.datum;
    sl_status status = sl_sequence_validate(datum, sl_store_get_summary(packer->store)->class_count, err);
    if (status == SL_OK && datum->float_count != packer->lengths[record])
        status = sl_fail(err, SL_CORRUPT, "its length is not the one in the index; import the text again");
    s->loaded = status == SL_OK;
    return sl_source_prefix_error(packer->store, record, status, err);
}

static void put_slot(sl_packer *packer, size_t step, size_t n, float token, bool continues, float target)
{
    size_t index = step * packer->shape.local_streams + n - packer->shape.first_local;
    packer->batch.tops[SL_TOP_TOKENS][index] = token;
    packer->batch.tops[SL_TOP_CONTINUES][index] = continues;
    packer->batch.tops[SL_TOP_TARGETS][index] = target;
}

static sl_status fill_stream(sl_packer *packer, size_t n, sl_error *err)
{
    stream *s = &packer->streams[n];
    const sl_datum *datum = &s->record.view.datum;
    size_t step = 0;
    for (uint32_t run; (run = start_next_run(packer, n, step));) {
        if (!s->loaded)
            SL_TRY(load_sequence(packer, packer->records[n], s, err));
        for (; run; run--, s->consumed++)
            put_slot(packer, step++, n, s->consumed ? sl_datum_get_float(datum, s->consumed - 1) : 0,
                     s->consumed > 0,
                     s->consumed < datum->float_count ? sl_datum_get_float(datum, s->consumed) : 0);
    }
    packer->batch.used_slots += step;
    while (step < packer->shape.steps)
        put_slot(packer, step++, n, 0, false, SL_NO_TARGET);
    return SL_OK;
}

sl_status sl_packer_next(sl_packer *packer, const sl_packed_batch **batch, sl_error *err)
{
    size_t first = packer->shape.first_local, end = first + packer->shape.local_streams;
    uint64_t used_by_others = skip_streams(packer, 0, first);
    packer->batch.used_slots = 0;
    for (size_t n = first; n < end; n++)
        SL_TRY(fill_stream(packer, n, err));
    used_by_others += skip_streams(packer, end, packer->shape.streams);
    *batch = &packer->batch;
    return packer->batch.used_slots || used_by_others ? SL_OK : SL_END;
}
