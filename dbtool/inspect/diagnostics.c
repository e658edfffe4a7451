#include "dbtool/inspect/diagnostics.h"

static const struct {
    const char *name, *title;
} kinds[DIAGNOSTIC_KIND_COUNT] = {
    [LEAKED_IMAGES] = {"leaked_images", "Images that are also in the other store"},
    [DIFFERENT_CLASSES] = {"different_classes", "Labels that name another class in the other store"},
    [DUPLICATE_IMAGES] = {"duplicate_images", "Images that repeat an earlier one"},
    [CONFLICTING_DUPLICATES] = {"conflicting_duplicates", "Repeated images that are labelled differently"},
    [UNREADABLE_IMAGES] = {"unreadable_images", "Images whose header cannot be read"},
    [BAD_LABELS] = {"bad_labels", "Labels that are negative, unnamed, or background on a box"},
    [EMPTY_CLASSES] = {"empty_classes", "Classes that never occur"},
    [RARE_CLASSES] = {"rare_classes", "Classes under a tenth the size of the largest"},
    [ODD_SIZES] = {"odd_sizes", "Images of an odd size"},
    [BAD_BOXES] = {"bad_boxes", "Boxes that are empty or reach outside the image"},
    [TINY_BOXES] = {"tiny_boxes", "Boxes with a side under 4 pixels or 1% of the image"},
    [REPEATED_BOXES] = {"repeated_boxes", "Boxes that all but coincide with another"},
    [NO_BOXES] = {"no_boxes", "Images without boxes"},
};

bool diagnostics_count(diagnostic_list *list, diagnostic_kind kind)
{
    return list->counts[kind]++ < list->example_limit;
}

json_t *create_record_reference(uint64_t record, const sl_record_info *info)
{
    return json_pack("{sI so}", "record", (json_int_t)record, "source",
                     sl_json_from_bytes(info->source.size ? info->source : info->key));
}

void diagnostics_add_example(diagnostic_list *list, diagnostic_kind kind, json_t *subject, json_t *detail)
{
    if (!list->examples[kind])
        list->examples[kind] = json_array();
    list->out_of_memory |= json_object_set_new(subject, "detail", detail) != 0;
    list->out_of_memory |= json_array_append_new(list->examples[kind], subject) != 0;
}

json_t *diagnostics_to_json(const diagnostic_list *list)
{
    json_t *diagnostics = list->out_of_memory ? nullptr : json_array();
    for (int kind = 0; kind < DIAGNOSTIC_KIND_COUNT; kind++) {
        if (!list->counts[kind])
            continue;
        json_t *examples = list->examples[kind] ? json_incref(list->examples[kind]) : json_array();
        diagnostics = sl_json_append(
            diagnostics, json_pack("{ss ss sI so}", "kind", kinds[kind].name, "title", kinds[kind].title,
                                   "count", (json_int_t)list->counts[kind], "examples", examples));
    }
    return diagnostics;
}

void diagnostics_free(diagnostic_list *list)
{
    for (int kind = 0; kind < DIAGNOSTIC_KIND_COUNT; kind++)
        json_decref(list->examples[kind]);
}
