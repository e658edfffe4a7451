#include "dbtool/inspect/duplicates.h"

#include <inttypes.h>
#include <stdlib.h>

#include "common/base/random.h"
#include "common/store/checksum.h"

/* About 256 MB of fingerprints, and as much again to sort them. */
enum { RECORDS_PER_ROUND = 1 << 24, RECORD_NUMBER_BITS = 40, ANNOTATION_HASH_BITS = 23 };

/* `tag` packs, from the top bit: 1 for the scanned store, the record number, a hash of its annotations. */
typedef struct fingerprint {
    uint64_t image_hash, tag;
} fingerprint;

static bool is_in_scanned_store(fingerprint entry)
{
    return entry.tag >> (RECORD_NUMBER_BITS + ANNOTATION_HASH_BITS);
}

static uint64_t get_record_number(fingerprint entry)
{
    return entry.tag << 1 >> (ANNOTATION_HASH_BITS + 1);
}

static bool has_same_annotations(fingerprint a, fingerprint b)
{
    return (a.tag ^ b.tag) << (64 - ANNOTATION_HASH_BITS) == 0;
}

uint64_t duplicates_get_round_count(uint64_t records)
{
    return SL_MAX(SL_DIV_UP(records, RECORDS_PER_ROUND), 1);
}

static uint64_t hash_image(const sl_datum *datum)
{
    if (datum->encoded)
        return sl_checksum_bytes(datum->data, 0);
    uint64_t shape = (uint64_t)datum->height << 32 | (uint32_t)datum->width;
    if (datum->data.size)
        return sl_checksum_bytes(datum->data, shape);
    size_t span = (datum->float_count - 1) * datum->float_stride + sizeof(float);
    return sl_checksum_bytes((sl_bytes){datum->floats, span}, shape);
}

/* Independent of the order of the boxes. */
static uint64_t hash_annotations(const sl_record *record)
{
    uint64_t hash = sl_random_hash(0, (uint32_t)record->datum.label);
    for (size_t i = 0; i < record->box_count; i++) {
        const sl_record_box *box = &record->boxes[i];
        float corners[] = {box->xmin, box->ymin, box->xmax, box->ymax};
        hash += sl_checksum_bytes((sl_bytes){(const uint8_t *)corners, sizeof corners}, (uint32_t)box->label);
    }
    return hash >> (64 - ANNOTATION_HASH_BITS);
}

sl_status duplicates_add(duplicate_finder *finder, uint64_t number, const sl_record *record, bool in_other,
                         sl_error *err)
{
    uint64_t image_hash = hash_image(&record->datum);
    if (image_hash % finder->round_count != finder->round)
        return SL_OK;
    SL_TRY(SL_RESERVE(finder->fingerprints, finder->capacity, finder->count + 1, err));
    uint64_t tag = ((uint64_t)!in_other << RECORD_NUMBER_BITS | number) << ANNOTATION_HASH_BITS |
                   hash_annotations(record);
    finder->fingerprints[finder->count++] = (fingerprint){image_hash, tag};
    return SL_OK;
}

static int compare_fingerprints(const void *a, const void *b)
{
    const fingerprint *first = a, *second = b;
    return first->image_hash != second->image_hash ? COMPARE(first->image_hash, second->image_hash)
                                                   : COMPARE(first->tag, second->tag);
}

static sl_status capture_record_reference(void *context, uint64_t record, const sl_record_info *info,
                                          sl_error *err)
{
    json_t **reference = context;
    *reference = create_record_reference(record, info);
    return *reference ? SL_OK : sl_fail_memory(err);
}

static sl_status report_pair(diagnostic_list *diagnostics, diagnostic_kind kind, sl_store *store,
                             fingerprint duplicate, sl_store *original_store, fingerprint original,
                             sl_error *err)
{
    if (!diagnostics_count(diagnostics, kind))
        return SL_OK;
    json_t *subject = nullptr, *original_reference = nullptr;
    sl_status status =
        describe_records(store, get_record_number(duplicate), 1, capture_record_reference, &subject, err);
    if (status == SL_OK)
        status = describe_records(original_store, get_record_number(original), 1, capture_record_reference,
                                  &original_reference, err);
    json_t *detail =
        status != SL_OK
            ? nullptr
            : json_sprintf("same image as %srecord %" PRIu64 " (%s)",
                           original_store == store ? "" : "the other store's ", get_record_number(original),
                           json_string_value(json_object_get(original_reference, "source")));
    diagnostics->out_of_memory |= json_object_set_new(subject, "same_as", original_reference) != 0;
    diagnostics_add_example(diagnostics, kind, subject, detail);
    return status;
}

sl_status duplicates_report(duplicate_finder *finder, sl_store *store, sl_store *other,
                            diagnostic_list *diagnostics, sl_error *err)
{
    const fingerprint *fingerprints = finder->fingerprints;
    if (finder->count)
        qsort(finder->fingerprints, finder->count, sizeof *fingerprints, compare_fingerprints);
    /* Among equal images, those of the other store come first. */
    for (size_t i = 0, first = 0, first_scanned = 0; i < finder->count; i++) {
        if (fingerprints[i].image_hash != fingerprints[first].image_hash)
            first = first_scanned = i;
        if (!is_in_scanned_store(fingerprints[i])) {
            first_scanned = i + 1;
            continue;
        }
        if (first != first_scanned)
            SL_TRY(report_pair(diagnostics, LEAKED_IMAGES, store, fingerprints[i], other, fingerprints[first],
                               err));
        if (i == first_scanned)
            continue;
        fingerprint original = fingerprints[first_scanned];
        SL_TRY(report_pair(diagnostics, DUPLICATE_IMAGES, store, fingerprints[i], store, original, err));
        if (!has_same_annotations(fingerprints[i], original))
            SL_TRY(report_pair(diagnostics, CONFLICTING_DUPLICATES, store, fingerprints[i], store, original,
                               err));
    }
    finder->count = 0;
    finder->round++;
    return SL_OK;
}

void duplicates_free(duplicate_finder *finder)
{
    free(finder->fingerprints);
}
