/* Reads COCO datasets: a JSON file per split. The fields in use are kept in memory, at about 70 bytes per
 * box. */
#include <stdlib.h>
#include <string.h>

#include "formats/caffe/labelmap.h"
#include "formats/datasets/coco_json.h"
#include "formats/datasets/sample_builder.h"

/* The first member of each of the three element types. */
typedef struct key {
    const char *id;
    size_t file_order; /* In the file. */
} key;

typedef struct image {
    key key;
    const char *name;
    double width, height;
    bool has_duplicate_id;
} image;

typedef struct annotation {
    key key;              /* Of its image. */
    const char *category; /* NULL if it or the box is invalid. */
    sl_sample_box box;
} annotation;

typedef struct category {
    key key;
    const char *name;
} category;

typedef struct coco_index {
    const sl_source_file *file;
    struct coco_index *next;
    image *images;
    annotation *annotations; /* These two are sorted by key. */
    category *categories;
    size_t counts[SL_COCO_SECTION_COUNT], capacities[SL_COCO_SECTION_COUNT];
    sl_arena arena;
} coco_index;

/* The official download has other tasks' files next to the instances files. */
static bool is_coco_file(const sl_source *source, const sl_source_file *file)
{
    static const char *const other_task_prefixes[] = {"captions_", "person_keypoints_", "panoptic_", "stuff_",
                                                      "image_info_"};
    sl_canonical_name name = sl_source_get_canonical_name(file);
    if (source->explicit_file)
        return file == source->explicit_file &&
               (sl_has_extension(name.text, "json") || sl_is_coco_json(file));
    for (size_t i = 0; i < SL_COUNT(other_task_prefixes); i++)
        if (sl_starts_with(name.text, other_task_prefixes[i]))
            return false;
    /* A corrupt file must be reported, not skipped. */
    return sl_has_extension(name.text, "json") &&
           (sl_starts_with(name.text, "instances") || strstr(name.text, ".coco.") || sl_is_coco_json(file));
}

static bool detect_coco(const sl_source *source)
{
    for (size_t i = 0; i < source->count; i++)
        if (is_coco_file(source, &source->files[i]))
            return true;
    return false;
}

static sl_status find_coco_splits(sl_dataset *dataset, sl_error *err)
{
    const sl_source *source = dataset->source;
    SL_TRY(sl_images_open(dataset, true, err));
    for (size_t i = 0; i < source->count; i++) {
        const sl_source_file *file = &source->files[i];
        if (file != source->explicit_file && !is_coco_file(source, file))
            continue;
        sl_canonical_name base_name = sl_source_get_canonical_name(file);
        sl_short_text directory = sl_find_split_in_path(file->name);
        base_name.text[sl_get_stem_length(base_name.text)] = 0;
        const char *name =
            base_name.text + (sl_starts_with(base_name.text, "instances_") ? strlen("instances_") : 0);
        if (*directory.text && !sl_is_split_name(name, strlen(name)))
            name = directory.text;
        SL_TRY(sl_dataset_add_split(dataset, *name && *name != '.' ? name : SL_DEFAULT_SPLIT, &file, 1, err));
    }
    return SL_OK;
}

/* Sets *copy to NULL for a field that is absent or neither a string nor a number. */
static sl_status copy_field(coco_index *index, const json_t *element, const char *field, const char **copy,
                            sl_error *err)
{
    sl_short_text id_buffer;
    const char *text = sl_coco_format_id(json_object_get(element, field), &id_buffer);
    *copy = text ? sl_arena_strndup(&index->arena, text, strlen(text)) : nullptr;
    return text && !*copy ? sl_fail_memory(err) : SL_OK;
}

static sl_status add_image(coco_index *index, key id, const json_t *element, sl_error *err)
{
    SL_TRY(SL_RESERVE(index->images, index->capacities[SL_COCO_IMAGES], id.file_order + 1, err));
    image *added = &index->images[id.file_order];
    *added = (image){.key = id,
                     .width = sl_coco_get_number(json_object_get(element, "width")),
                     .height = sl_coco_get_number(json_object_get(element, "height"))};
    SL_TRY(copy_field(index, element, "file_name", &added->name, err));
    return added->name ? SL_OK : copy_field(index, element, "coco_url", &added->name, err);
}

static sl_status add_element(void *context, sl_coco_section part, const json_t *element, sl_error *err)
{
    coco_index *index = context;
    const char *field = part == SL_COCO_ANNOTATIONS ? "image_id" : "id";
    key id = {.file_order = index->counts[part]};
    SL_TRY(copy_field(index, element, field, &id.id, err));
    if (!id.id)
        return sl_fail(err, SL_INVALID, "has no %s; add one", field);
    if (part == SL_COCO_IMAGES) {
        SL_TRY(add_image(index, id, element, err));
    } else if (part == SL_COCO_ANNOTATIONS) {
        SL_TRY(SL_RESERVE(index->annotations, index->capacities[part], id.file_order + 1, err));
        annotation *added = &index->annotations[id.file_order];
        *added = (annotation){.key = id};
        if (sl_coco_parse_box(element, &added->box))
            SL_TRY(copy_field(index, element, "category_id", &added->category, err));
    } else {
        SL_TRY(SL_RESERVE(index->categories, index->capacities[part], id.file_order + 1, err));
        category *added = &index->categories[id.file_order];
        added->key = id;
        SL_TRY(copy_field(index, element, "name", &added->name, err));
        if (!added->name || !*added->name)
            added->name = id.id;
    }
    index->counts[part]++;
    return SL_OK;
}

static int compare_by_file_order(const void *a, const void *b)
{
    const key *first = a, *second = b;
    return (first->file_order > second->file_order) - (first->file_order < second->file_order);
}

/* Shorter ids first, which sorts numbers by value. */
static int compare_by_key(const void *a, const void *b)
{
    const key *first = a, *second = b;
    size_t first_length = strlen(first->id), second_length = strlen(second->id);
    int order = first_length == second_length  ? strcmp(first->id, second->id)
                : first_length < second_length ? -1
                                               : 1;
    return order ? order : compare_by_file_order(a, b);
}

static void sort_array(void *items, size_t count, size_t size, int (*compare)(const void *, const void *))
{
    if (count)
        qsort(items, count, size, compare);
}

static sl_status load_coco_file(sl_dataset *dataset, const sl_source_file *file, sl_error *err)
{
    coco_index *index = sl_arena_alloc(&dataset->arena, 1, sizeof *index);
    if (!index)
        return sl_fail_memory(err);
    *index = (coco_index){.file = file, .next = dataset->state};
    dataset->state = index;
    SL_TRY(sl_coco_visit(file, add_element, index, err));
    image *images = index->images;
    sort_array(index->annotations, index->counts[SL_COCO_ANNOTATIONS], sizeof(annotation), compare_by_key);
    sort_array(index->categories, index->counts[SL_COCO_CATEGORIES], sizeof(category), compare_by_key);
    sort_array(images, index->counts[SL_COCO_IMAGES], sizeof(image), compare_by_key);
    for (size_t i = 1; i < index->counts[SL_COCO_IMAGES]; i++)
        if (strcmp(images[i - 1].key.id, images[i].key.id) == 0)
            images[i - 1].has_duplicate_id = images[i].has_duplicate_id = true;
    sort_array(images, index->counts[SL_COCO_IMAGES], sizeof(image), compare_by_file_order);
    for (size_t i = 0; i < index->counts[SL_COCO_CATEGORIES]; i++)
        if (!sl_is_background_name(index->categories[i].name))
            SL_TRY(sl_classes_declare(dataset->classes, index->categories[i].name, err));
    return SL_OK;
}

/* Category ids are kept if one file has a distinct integer for every class. */
static sl_status keep_category_ids(sl_dataset *dataset, const coco_index *index, sl_error *err)
{
    size_t count = dataset->classes->count, id_count = 0;
    int64_t *ids = sl_arena_alloc(&dataset->arena, count, sizeof *ids), id, previous_id = -1;
    if (!ids)
        return sl_fail_memory(err);
    for (size_t i = 0; index && i < index->counts[SL_COCO_CATEGORIES]; i++) {
        int32_t label = sl_classes_find(dataset->classes, index->categories[i].name);
        if (label > 0 && !ids[label] && sl_parse_integer(index->categories[i].key.id, &id) &&
            id > previous_id) {
            ids[label] = previous_id = id;
            id_count++;
        }
    }
    dataset->class_ids = id_count + 1 == count && dataset->classes->fixed_count == count ? ids : nullptr;
    return SL_OK;
}

static sl_status load_coco_splits(sl_dataset *dataset, sl_error *err)
{
    for (size_t i = 0; i < dataset->split_count; i++)
        for (size_t j = 0; j < dataset->splits[i].file_count; j++)
            SL_TRY(load_coco_file(dataset, dataset->splits[i].files[j], err));
    return keep_category_ids(dataset, dataset->state, err);
}

static void free_coco_indexes(void *state)
{
    for (coco_index *index = state; index; index = index->next) {
        free(index->images);
        free(index->annotations);
        free(index->categories);
        sl_arena_free(&index->arena);
    }
}

static sl_status add_box(sl_sample_builder *builder, const coco_index *index, const annotation *object,
                         sl_error *err)
{
    if (!object->category)
        return sl_fail(err, SL_INVALID,
                       "annotation %zu needs a category_id and a bbox of four numbers; correct it",
                       object->key.file_order + 1);
    size_t count = index->counts[SL_COCO_CATEGORIES];
    size_t position = sl_find_lower_bound(&(key){object->category, 0}, index->categories, count,
                                          sizeof(category), compare_by_key);
    bool is_known_category =
        position < count && strcmp(index->categories[position].key.id, object->category) == 0;
    if (count && !is_known_category)
        return sl_fail(err, SL_INVALID,
                       "annotation %zu has category_id %s, which is not among the categories; add it",
                       object->key.file_order + 1, object->category);
    sl_sample_box box = object->box;
    SL_TRY(sl_classes_resolve_name(builder->dataset->classes,
                                   is_known_category ? index->categories[position].name : object->category,
                                   &box.label, err));
    return sl_sample_builder_add_box(builder, box, err);
}

/* Sets `matched` for the image's first annotation. */
static sl_status read_image(sl_sample_builder *builder, const coco_index *index, const image *entry,
                            bool *matched, sl_error *err)
{
    const char *id = entry->key.id;
    size_t count = index->counts[SL_COCO_ANNOTATIONS];
    size_t position =
        sl_find_lower_bound(&(key){id, 0}, index->annotations, count, sizeof(annotation), compare_by_key);
    if (position < count && strcmp(index->annotations[position].key.id, id) == 0)
        matched[position] = true;
    builder->sample.id = id;
    builder->sample.source = builder->source.text;
    builder->sample.stated_width = entry->width;
    builder->sample.stated_height = entry->height;
    SL_TRY(sl_normalize_listed_path(&builder->source, entry->name ? entry->name : id, err));
    if (!entry->name)
        return sl_fail(err, SL_INVALID, "has no file_name; add one");
    SL_TRY(sl_image_resolver_find(&builder->resolver, builder->source.text, &builder->image, err));
    if (entry->has_duplicate_id)
        return sl_fail(err, SL_INVALID, "another image has this id; give each its own");
    for (; position < count && strcmp(index->annotations[position].key.id, id) == 0; position++)
        SL_TRY(add_box(builder, index, &index->annotations[position], err));
    return SL_OK;
}

static sl_status emit_images(sl_sample_builder *builder, const coco_index *index, bool *matched,
                             sl_error *err)
{
    sl_sample_builder_reset_resolver(builder, index->file->name, false);
    for (size_t i = 0; i < index->counts[SL_COCO_IMAGES]; i++) {
        sl_status status = read_image(builder, index, &index->images[i], matched, err);
        if (status != SL_OK)
            sl_error_add_prefix(err, "%s: image id %s", index->file->display_name, index->images[i].key.id);
        SL_TRY(sl_sample_builder_emit(builder, status, err));
    }
    for (size_t i = 0; i < index->counts[SL_COCO_ANNOTATIONS]; i++) {
        const char *id = index->annotations[i].key.id;
        if (matched[i] || (i && strcmp(index->annotations[i - 1].key.id, id) == 0))
            continue;
        builder->sample.source = id;
        sl_error_set(err, "%s: annotation %zu has image_id %s, which is not among the images; add that image",
                     index->file->display_name, index->annotations[i].key.file_order + 1, id);
        SL_TRY(sl_sample_builder_emit(builder, SL_INVALID, err));
    }
    return SL_OK;
}

/* An unselected split has not been loaded, and yields no samples. */
static sl_status walk_coco_split(sl_sample_builder *builder, const sl_split *split, sl_error *err)
{
    for (size_t i = 0; i < split->file_count; i++)
        for (const coco_index *index = builder->dataset->state; index; index = index->next) {
            if (index->file != split->files[i])
                continue;
            bool *matched = calloc(index->counts[SL_COCO_ANNOTATIONS] + 1, sizeof *matched);
            sl_status status = matched ? emit_images(builder, index, matched, err) : sl_fail_memory(err);
            free(matched);
            SL_TRY(status);
        }
    return SL_OK;
}

const sl_dataset_format sl_format_coco = {.name = "coco",
                                          .key_digits = 8,
                                          .detection = true,
                                          .detect = detect_coco,
                                          .find_splits = find_coco_splits,
                                          .load_metadata = load_coco_splits,
                                          .walk = walk_coco_split,
                                          .close = free_coco_indexes};
