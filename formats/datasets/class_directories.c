/* The ImageFolder layout: a directory per class, optionally within a directory per split. */
#include <string.h>

#include "formats/datasets/sample_builder.h"

typedef struct directory_layout {
    size_t root_length; /* The length of the common prefix of all names. */
    bool is_nested, has_splits;
    bool has_classes; /* Some directory is not named like a split. */
} directory_layout;

static directory_layout detect_layout(const sl_source *source)
{
    directory_layout layout = {0};
    if (!source->image_count)
        return layout;
    const char *first = source->images[0], *last = source->images[source->image_count - 1];
    size_t parent_length = 0;
    for (size_t i = 0; first[i] && first[i] == last[i]; i++)
        if (first[i] == '/') {
            parent_length = layout.root_length;
            layout.root_length = i + 1;
        }
    for (size_t i = 0; i < source->image_count && !layout.has_splits; i++) {
        const char *name = source->images[i] + layout.root_length, *slash = strchr(name, '/');
        layout.has_classes |= slash && !sl_is_split_name(name, (size_t)(slash - name));
        layout.is_nested |= slash != nullptr;
        layout.has_splits = slash && strchr(slash + 1, '/') && sl_is_split_name(name, (size_t)(slash - name));
    }
    if (!layout.is_nested) /* There is only one class. */
        layout.root_length = parent_length;
    return layout;
}

/* A single directory of images is more likely part of another format, unless it is inside a split
 * directory. */
static bool detect_class_directories(const sl_source *source)
{
    directory_layout layout = detect_layout(source);
    const char *first = layout.root_length ? source->images[0] : "";
    return layout.has_classes || layout.has_splits ||
           (!layout.is_nested && *sl_find_split_in_path(first).text &&
            !sl_is_split_name(first + layout.root_length, strcspn(first + layout.root_length, "/")));
}

/* Sets *split, and returns the start of the class name within `name`; NULL if it lacks either. */
static const char *parse_split_and_class(const directory_layout *layout, const char *name,
                                         sl_short_text *split)
{
    const char *relative_name = name + layout->root_length, *slash = strchr(relative_name, '/');
    *split = (sl_short_text){SL_DEFAULT_SPLIT};
    if (!slash || !layout->has_splits)
        return slash ? relative_name : nullptr;
    *split = sl_find_split_in_path(relative_name);
    return sl_is_split_name(relative_name, (size_t)(slash - relative_name)) && strchr(slash + 1, '/')
               ? slash + 1
               : nullptr;
}

static sl_status find_directory_splits(sl_dataset *dataset, sl_error *err)
{
    SL_TRY(sl_images_open(dataset, true, err));
    const sl_source *source = dataset->images->source;
    if (source->listing_error)
        return sl_fail(err, SL_IO, "%s; its images would be lost, so make it readable or move it away",
                       source->listing_error);
    directory_layout *layout = dataset->state = sl_arena_alloc(&dataset->arena, 1, sizeof *layout);
    if (!layout)
        return sl_fail_memory(err);
    *layout = detect_layout(source);
    sl_short_text split;
    for (size_t i = 0; i < source->image_count; i++)
        if (parse_split_and_class(layout, source->images[i], &split))
            SL_TRY(sl_dataset_add_split(dataset, split.text, nullptr, 0, err));
    return SL_OK;
}

static sl_status read_image(sl_sample_builder *builder, size_t index, const char *class_start, sl_error *err)
{
    sl_path name;
    SL_TRY(sl_source_get_image(builder->dataset->images->source, index, &builder->image, err));
    SL_TRY(sl_path_format(&name, err, "%.*s", (int)strcspn(class_start, "/"), class_start));
    sl_status status =
        sl_classes_resolve_name(builder->dataset->classes, name.text, &builder->sample.label, err);
    return status == SL_OK ? SL_OK : sl_fail_with_prefix(err, status, "%s", builder->image.file.display_name);
}

static sl_status walk_directory_split(sl_sample_builder *builder, const sl_split *split, sl_error *err)
{
    const sl_source *source = builder->dataset->images->source;
    for (size_t i = 0; i < source->image_count; i++) {
        sl_short_text image_split;
        const char *class_start =
            parse_split_and_class(builder->dataset->state, source->images[i], &image_split);
        if (class_start && strcmp(image_split.text, split->name) == 0)
            SL_TRY(sl_sample_builder_emit(builder, read_image(builder, i, class_start, err), err));
    }
    return SL_OK;
}

const sl_dataset_format sl_format_directories = {.name = "folders",
                                                 .key_digits = 8,
                                                 .detect = detect_class_directories,
                                                 .find_splits = find_directory_splits,
                                                 .walk = walk_directory_split};
