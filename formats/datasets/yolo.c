/* Reads YOLO datasets in the Darknet and Ultralytics layouts. A split's files are image lists, or represent
 * image directories, and then have only a name. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/log.h"
#include "formats/datasets/yolo_config.h"
#include "formats/datasets/yolo_labels.h"

#define CONFIG_EXTENSIONS "yaml|yml|data"

typedef struct yolo_state {
    const sl_source_file *file; /* The config file, or NULL. */
    sl_yolo_settings settings;
    const char *root; /* The config's `path`, or NULL. */
    bool keypoints;
    sl_stem_index label_files;
    bool by_directory_names; /* Each image is in the split that its directories name. */
} yolo_state;

static bool is_config_file(const sl_source_file *file)
{
    return sl_has_extension(file->name, CONFIG_EXTENSIONS) && sl_is_yolo_config(file);
}

static bool is_image_line(char *line)
{
    const char *separator = strrchr(line, ' ');
    bool has_second_field = false;
    if (separator) {
        line[separator - line] = 0;
        has_second_field = sl_is_image_name(line);
        line[separator - line] = ' ';
    }
    return !has_second_field && sl_is_image_name(sl_trim_quotes(line));
}

static bool is_image_list(const sl_source_file *file)
{
    return sl_has_extension(file->name, "txt|list") && sl_lines_probe(file, is_image_line);
}

static bool detect_yolo(const sl_source *source)
{
    if (source->explicit_file)
        return sl_has_extension(source->explicit_file->name, CONFIG_EXTENSIONS "|names") ||
               is_image_list(source->explicit_file);
    for (size_t i = 0; i < source->count; i++)
        if (is_config_file(&source->files[i]) || sl_is_yolo_labels(&source->files[i]))
            return true;
    return false;
}

/* Expands the source to all of `directory`. */
static sl_status expand_source(sl_dataset *dataset, const char *directory, sl_error *err)
{
    const char *path = sl_arena_printf(&dataset->arena, "%s", directory);
    dataset->source = &dataset->expanded_source;
    return path ? sl_source_open(path, nullptr, &dataset->expanded_source, err) : sl_fail_memory(err);
}

static sl_status read_config(sl_dataset *dataset, yolo_state *state, sl_error *err)
{
    const sl_source *source = dataset->source;
    if (source->explicit_file && sl_has_extension(source->explicit_file->name, CONFIG_EXTENSIONS))
        state->file = source->explicit_file;
    for (size_t i = 0; i < source->count && !(source->explicit_file && state->file == source->explicit_file);
         i++) {
        const sl_source_file *file = &source->files[i];
        if (!is_config_file(file))
            continue;
        if (state->file)
            return sl_fail(err, SL_INVALID, "%s: holds both %s and %s; name one of them", source->path,
                           state->file->name, file->name);
        state->file = file;
    }
    if (state->file)
        SL_TRY(sl_yolo_settings_read(state->file, &state->settings, err));
    state->root = sl_yolo_settings_get(&state->settings, "path");
    state->keypoints = sl_yolo_settings_get(&state->settings, "kpt_shape");
    if (!source->explicit_file)
        return SL_OK;
    const char *root = state->root;
    sl_path directory;
    SL_TRY(sl_path_join(&directory, source->directory, root ? root : ".", err));
    return expand_source(
        dataset,
        root && sl_file_get_kind(directory.text) == SL_DIRECTORY ? directory.text : source->directory, err);
}

static sl_status add_directory(sl_dataset *dataset, const char *split, const char *prefix, sl_error *err)
{
    sl_source_file *directory = sl_arena_alloc(&dataset->arena, 1, sizeof *directory);
    if (!directory || !(directory->name = sl_arena_printf(&dataset->arena, "%s", prefix)))
        return sl_fail_memory(err);
    return sl_dataset_add_split(dataset, split, &(const sl_source_file *){directory}, 1, err);
}

/* SL_NOT_FOUND, without a message, if `name` is neither a list nor a directory of images. */
static sl_status add_list_or_directory(sl_dataset *dataset, const char *split, sl_path *name, sl_error *err)
{
    const sl_source *source = dataset->source, *images = dataset->images->source;
    size_t index = sl_source_find_file_index(source, name->text);
    if (index < source->count && strcmp(source->files[index].name, name->text) == 0)
        return sl_dataset_add_split(dataset, split, &(const sl_source_file *){&source->files[index]}, 1, err);
    if (*name->text && !sl_ends_with_ignore_case(name->text, "/"))
        SL_TRY(sl_path_format(name, err, "%s/", name->text));
    index = sl_source_find_image_index(images, name->text);
    return index < images->image_count && sl_starts_with(images->images[index], name->text)
               ? add_directory(dataset, split, name->text, err)
               : SL_NOT_FOUND;
}

/* These paths are relative to the trainer's working directory, so leading directories are stripped until one
 * resolves. */
static sl_status add_configured_split(sl_dataset *dataset, const yolo_state *state,
                                      const sl_yolo_setting *setting, sl_error *err)
{
    const char *root = state->root, *config_name = state->file->name;
    sl_path value, listed, name;
    SL_TRY(sl_normalize_listed_path(&value, strcmp(setting->value, ".") == 0 ? "" : setting->value, err));
    SL_TRY(sl_path_format(&value, err, "%s/%s", root ? root : ".", value.text));
    SL_TRY(sl_normalize_listed_path(&listed, value.text, err));
    sl_status status = SL_NOT_FOUND;
    for (const char *rest = listed.text; status == SL_NOT_FOUND; rest = strchr(rest, '/') + 1) {
        SL_TRY(sl_path_format(&name, err, "%.*s%s", (int)sl_get_directory_length(config_name), config_name,
                              rest));
        status = add_list_or_directory(dataset, setting->key, &name, err);
        if (!strchr(rest, '/') || !strchr(rest, '/')[1])
            break;
    }
    if (status == SL_NOT_FOUND)
        sl_log("Warning: %s: there are no images or list at %s, which it gives for %s",
               state->file->display_name, setting->value, setting->key);
    return status == SL_NOT_FOUND ? SL_OK : status;
}

static sl_status add_list(sl_dataset *dataset, const sl_source_file *list, sl_error *err)
{
    sl_canonical_name name = sl_source_get_canonical_name(list);
    name.text[sl_get_stem_length(name.text)] = 0;
    return sl_dataset_add_split(dataset, *name.text ? name.text : SL_DEFAULT_SPLIT, &list, 1, err);
}

/* Adds lists named train.txt and the like, if no config names any. */
static sl_status add_conventional_lists(sl_dataset *dataset, sl_error *err)
{
    const sl_source *source = dataset->source;
    for (size_t i = 0; i < source->count; i++) {
        const sl_source_file *file = &source->files[i];
        const char *name = sl_path_get_basename(file->name);
        if (sl_is_split_name(name, sl_get_stem_length(name)) && is_image_list(file))
            SL_TRY(add_list(dataset, file, err));
    }
    return SL_OK;
}

static sl_status add_splits_by_directory(sl_dataset *dataset, yolo_state *state, sl_error *err)
{
    const sl_images *images = dataset->images;
    bool has_splits = false;
    state->by_directory_names = true;
    for (size_t i = 0; i < images->source->image_count && !has_splits; i++)
        has_splits = *sl_find_split_in_path(images->source->images[i]).text;
    for (size_t i = 0; i < images->source->image_count; i++) {
        size_t previous_count = dataset->split_count;
        sl_short_text split = sl_get_split_name(images->source->images[i]);
        if (has_splits && strcmp(split.text, SL_DEFAULT_SPLIT) == 0)
            continue;
        SL_TRY(sl_dataset_add_split(dataset, split.text, nullptr, 0, err));
        if (dataset->split_count > previous_count)
            SL_TRY(add_directory(dataset, split.text, images->prefix.text, err));
    }
    return dataset->split_count ? SL_OK : add_directory(dataset, SL_DEFAULT_SPLIT, "", err);
}

static sl_status find_yolo_splits(sl_dataset *dataset, sl_error *err)
{
    const sl_source_file *explicit_file = dataset->source->explicit_file;
    yolo_state *state = dataset->state = sl_arena_alloc(&dataset->arena, 1, sizeof *state);
    if (!state)
        return sl_fail_memory(err);
    SL_TRY(read_config(dataset, state, err));
    SL_TRY(sl_images_open(dataset, true, err));
    if (explicit_file && is_image_list(explicit_file))
        return add_list(dataset, explicit_file, err);
    for (size_t i = 0; i < state->settings.count; i++) {
        const sl_yolo_setting *setting = &state->settings.items[i];
        if (sl_is_split_name(setting->key, strlen(setting->key)))
            SL_TRY(add_configured_split(dataset, state, setting, err));
    }
    if (!dataset->split_count)
        SL_TRY(add_conventional_lists(dataset, err));
    return dataset->split_count ? SL_OK : add_splits_by_directory(dataset, state, err);
}

/* A number missing from a map is its own name. */
static sl_status assign_config_class_names(sl_dataset *dataset, const yolo_state *state, sl_error *err)
{
    const sl_yolo_setting *items = state->settings.items;
    int64_t max_number = 0;
    for (size_t i = 0; i < state->settings.count; i++)
        max_number =
            sl_equals_ignore_case(items[i].key, "names") ? SL_MAX(max_number, items[i].number) : max_number;
    if (max_number >= SL_MAX_CLASSES)
        return sl_fail(err, SL_INVALID, "is past the limit of %d classes; number them from 0",
                       SL_MAX_CLASSES);
    size_t count = (size_t)max_number + 1;
    const char **names = sl_arena_alloc(&dataset->arena, count, sizeof *names);
    if (!names)
        return sl_fail_memory(err);
    for (size_t i = 0; i < state->settings.count; i++)
        if (sl_equals_ignore_case(items[i].key, "names") && !(items[i].is_merged && names[items[i].number]))
            names[items[i].number] = items[i].value;
    for (size_t i = 0; i < count; i++)
        if (!names[i] && !(names[i] = sl_arena_printf(&dataset->arena, "%zu", i)))
            return sl_fail_memory(err);
    return sl_classes_assign_names(dataset->classes, names, count, err);
}

/* The names file that the config specifies, else the shallowest with a conventional name. */
static const sl_source_file *find_names_file(const sl_source *source, const char *configured_name)
{
    const sl_source_file *best = nullptr;
    for (size_t i = 0; i < source->count; i++) {
        const sl_source_file *file = &source->files[i];
        const char *name = sl_path_get_basename(file->name);
        if (configured_name && sl_equals_ignore_case(name, sl_path_get_basename(configured_name)))
            return file;
        if ((sl_has_extension(name, "names|labels") ||
             sl_is_one_of(name, strlen(name), "classes.txt|names.txt")) &&
            (!best || sl_get_directory_length(file->name) < sl_get_directory_length(best->name)))
            best = file;
    }
    return best;
}

static sl_status load_yolo_classes(sl_dataset *dataset, sl_error *err)
{
    const yolo_state *state = dataset->state;
    const char *names = sl_yolo_settings_get(&state->settings, "names");
    if (names && !sl_has_extension(state->file->name, "data") && !sl_has_extension(names, "names|txt")) {
        sl_status status = assign_config_class_names(dataset, state, err);
        return status == SL_OK ? SL_OK : sl_fail_with_prefix(err, status, "%s", state->file->display_name);
    }
    const sl_source_file *file = find_names_file(dataset->source, names);
    if (!file && !dataset->options.labels)
        sl_log("Warning: %s names no classes, so their numbers are used as names; --labels names them",
               dataset->source->path);
    return file ? sl_classes_read(dataset->classes, file, err) : SL_OK;
}

/* Sets the label file's entry in `matched`, unless that is NULL. */
static sl_status read_labels(sl_sample_builder *builder, bool *matched, sl_error *err)
{
    yolo_state *state = builder->dataset->state;
    const sl_source_file *file;
    SL_TRY(sl_yolo_labels_find(builder, &state->label_files, &file, err));
    sl_resolved_file external_file;
    if (!file && (builder->image.index == SL_UNLISTED || builder->dataset->images->has_explicit_directory))
        SL_TRY(sl_yolo_labels_find_on_disk(builder->image.file.path, &external_file, &file, err));
    else if (file && matched)
        matched[file - builder->dataset->source->files] = true;
    builder->sample.normalized = true;
    builder->sample.unannotated = !file;
    return file ? sl_yolo_labels_read(builder, file, state->keypoints, err) : SL_OK;
}

static sl_status emit_list_entry(void *context, sl_line *line, sl_error *err)
{
    sl_sample_builder *builder = context;
    sl_status status = sl_normalize_listed_path(&builder->source, sl_trim_quotes(line->text), err);
    if (status == SL_OK)
        status = sl_image_resolver_find(&builder->resolver, builder->source.text, &builder->image, err);
    return sl_sample_builder_emit(
        builder,
        status == SL_OK ? read_labels(builder, nullptr, err) : sl_line_prefix_error(line, status, err), err);
}

static sl_status emit_directory(sl_sample_builder *builder, const char *split, const char *prefix,
                                bool *matched, sl_error *err)
{
    const yolo_state *state = builder->dataset->state;
    const sl_source *source = builder->dataset->images->source;
    for (size_t i = sl_source_find_image_index(source, prefix);
         i < source->image_count && sl_starts_with(source->images[i], prefix); i++) {
        if (state->by_directory_names && strcmp(sl_get_split_name(source->images[i]).text, split) != 0)
            continue;
        SL_TRY(sl_source_get_image(source, i, &builder->image, err));
        SL_TRY(sl_sample_builder_emit(builder, read_labels(builder, matched, err), err));
    }
    return SL_OK;
}

/* Reports label files in this split's label directories that have no image. */
static sl_status emit_orphan_labels(sl_sample_builder *builder, const char *split, const bool *matched,
                                    sl_error *err)
{
    const sl_source *source = builder->dataset->source;
    sl_images *images = builder->dataset->images;
    for (size_t start = 0, end; start < source->count; start = end) {
        bool has_match = false;
        for (end = start; end < source->count &&
                          sl_is_in_same_directory(source->files[start].name, source->files[end].name);)
            has_match |= matched[end++];
        bool is_in_split = strcmp(sl_get_split_name(source->files[start].name).text, split) == 0;
        for (size_t i = start; has_match && i < end; i++) {
            const sl_source_file *file = &source->files[i];
            const char *const *same_stem_images;
            if (matched[i] || !sl_is_yolo_labels(file))
                continue;
            SL_TRY(sl_images_build_index(images, err));
            if (!is_in_split && sl_stem_index_find(&images->stems, file->name, &same_stem_images))
                continue;
            builder->sample.source = file->name;
            sl_error_set(err, "%s: its image is missing; restore it, or remove these labels",
                         file->display_name);
            SL_TRY(sl_sample_builder_emit(builder, SL_NOT_FOUND, err));
        }
    }
    return SL_OK;
}

static sl_status walk_yolo_split(sl_sample_builder *builder, const sl_split *split, sl_error *err)
{
    bool *matched = calloc(builder->dataset->source->count + 1, sizeof *matched);
    sl_status status = matched ? SL_OK : sl_fail_memory(err);
    for (size_t i = 0; i < split->file_count && status == SL_OK; i++) {
        const sl_source_file *file = split->files[i];
        sl_sample_builder_reset_resolver(builder, file->name, true);
        status = file->path ? sl_lines_visit(file, emit_list_entry, builder, err)
                            : emit_directory(builder, split->name, file->name, matched, err);
    }
    if (status == SL_OK)
        status = emit_orphan_labels(builder, split->name, matched, err);
    free(matched);
    return status;
}

static void free_yolo_state(void *context)
{
    yolo_state *state = context;
    sl_yolo_settings_free(&state->settings);
    free(state->label_files.names);
}

const sl_dataset_format sl_format_yolo = {.name = "yolo",
                                          .key_digits = 8,
                                          .detection = true,
                                          .detect = detect_yolo,
                                          .find_splits = find_yolo_splits,
                                          .load_metadata = load_yolo_classes,
                                          .walk = walk_yolo_split,
                                          .close = free_yolo_state};
