/* Reads Pascal VOC datasets: an XML file per image. Splits come from ImageSets/Main, else from directory
 * names. */
#include <stdlib.h>
#include <string.h>

#include "formats/datasets/voc_xml.h"

static bool is_xml(const sl_source_file *file)
{
    return sl_has_extension(file->name, "xml");
}

static bool is_per_class_line(char *line)
{
    size_t separator = strcspn(line, SL_BLANKS);
    const char *flag = sl_trim_whitespace(line + separator);
    return sl_is_one_of(flag, strlen(flag), "1|-1|0");
}

/* Returns the "ImageSets" component in the name of a split list, else NULL. */
static const char *find_image_sets_directory(const sl_source_file *file)
{
    const char *sets = sl_find_directory_component(file->name, "imagesets");
    if (!sets || !sl_has_extension(file->name, "txt"))
        return nullptr;
    size_t length = sl_get_directory_length(sets);
    return sl_is_one_of(sets, length, "imagesets/|imagesets/main/") ? sets : nullptr;
}

static bool is_split_list(const sl_source_file *file)
{
    return find_image_sets_directory(file) &&
           !(strchr(sl_path_get_basename(file->name), '_') && sl_lines_probe(file, is_per_class_line));
}

static bool detect_voc(const sl_source *source)
{
    bool annotated = false, has_lists = false;
    for (size_t i = 0; i < source->count && !source->explicit_file; i++) {
        const sl_source_file *file = &source->files[i];
        annotated =
            annotated ||
            (is_xml(file) && (sl_find_directory_component(file->name, "annotations") || sl_is_voc_xml(file)));
        has_lists |= find_image_sets_directory(file) != nullptr;
    }
    return annotated && (has_lists || !sl_format_ssd_list.detect(source));
}

/* The first annotation under the parent directory of the list's ImageSets, or NULL. */
static const sl_source_file *find_first_annotation(const sl_source *source, const sl_source_file *list,
                                                   sl_path *root)
{
    size_t length = (size_t)(find_image_sets_directory(list) - list->name);
    const sl_source_file *first = nullptr;
    memcpy(root->text, list->name, length);
    root->text[length] = 0;
    for (size_t i = sl_source_find_file_index(source, root->text);
         i < source->count && sl_starts_with(source->files[i].name, root->text); i++) {
        const sl_source_file *file = &source->files[i];
        const char *relative_name = file->name + length;
        if (is_xml(file) && sl_is_one_of(relative_name, strcspn(relative_name, "/"), "annotations"))
            return file;
        if (is_xml(file) && !first)
            first = file;
    }
    return first;
}

typedef struct list_walk {
    sl_sample_builder *builder;
    const sl_source *source;
    sl_path directory; /* Of the annotations. */
    uint64_t line_count, annotated_count;
} list_walk;

static sl_status init_list_walk(list_walk *walk, const sl_source_file *list, sl_error *err)
{
    sl_path root;
    const sl_source_file *first = find_first_annotation(walk->source, list, &root);
    const char *name = first ? first->name : root.text, *relative_name = name + strlen(root.text);
    size_t length = sl_is_one_of(relative_name, strcspn(relative_name, "/"), "annotations")
                        ? (size_t)(strchr(relative_name, '/') + 1 - name)
                        : sl_get_directory_length(name);
    return sl_path_format(&walk->directory, err, "%.*s", (int)length, name);
}

/* A line gives an image's name, usually without its extension. */
static sl_status find_annotation(const list_walk *walk, const char *id, const sl_source_file **xml,
                                 sl_error *err)
{
    sl_path path;
    bool has_extension = sl_is_image_name(id) || sl_has_extension(id, "xml");
    *xml = nullptr;
    for (int attempt = 0; attempt < 3 && !*xml; attempt++) {
        SL_TRY(sl_path_format(&path, err, "%s%s", walk->directory.text,
                              attempt == 2 ? sl_path_get_basename(id) : id));
        *xml = sl_source_find_by_stem(
            walk->source, path.text,
            attempt && has_extension ? sl_get_stem_length(path.text) : strlen(path.text), "xml");
    }
    return SL_OK;
}

static sl_status count_annotated(void *context, sl_line *line, sl_error *err)
{
    list_walk *walk = context;
    const sl_source_file *xml;
    SL_TRY(find_annotation(walk, line->text, &xml, err));
    walk->line_count++;
    walk->annotated_count += xml != nullptr;
    return SL_OK;
}

/* Years are merged, as in SSD's recipe, but a year whose annotations are withheld, like VOC2012's test set,
 * would distort the others' scores. It gets its own split. */
static sl_status add_list(sl_dataset *dataset, const sl_source_file *list, bool has_multiple_years,
                          sl_error *err)
{
    list_walk walk = {.source = dataset->source};
    sl_path name, year;
    const char *base = sl_path_get_basename(list->name);
    SL_TRY(sl_path_format(&name, err, "%.*s", (int)sl_get_stem_length(base), base));
    if (has_multiple_years) {
        SL_TRY(init_list_walk(&walk, list, err));
        SL_TRY(sl_lines_visit(list, count_annotated, &walk, err));
        SL_TRY(sl_path_format(&year, err, "%.*s", (int)(find_image_sets_directory(list) - list->name),
                              list->name));
        sl_path_trim_slashes(&year);
        if (walk.annotated_count < walk.line_count - walk.annotated_count && *year.text)
            SL_TRY(sl_path_format(&name, err, "%s-%s", sl_path_get_basename(year.text), name.text));
    }
    return sl_dataset_add_split(dataset, name.text, &list, 1, err);
}

static sl_status add_lists(sl_dataset *dataset, sl_error *err)
{
    const sl_source *source = dataset->source;
    const char *first = nullptr;
    bool has_multiple_years = false;
    for (size_t i = 0; i < source->count; i++)
        if (find_image_sets_directory(&source->files[i])) {
            first = first ? first : source->files[i].name;
            has_multiple_years |= !sl_is_in_same_directory(first, source->files[i].name);
        }
    for (size_t i = 0; i < source->count; i++)
        if (is_split_list(&source->files[i]))
            SL_TRY(add_list(dataset, &source->files[i], has_multiple_years, err));
    return SL_OK;
}

static bool is_default_split_requested(const sl_dataset *dataset)
{
    return dataset->options.split && sl_equals_ignore_case(dataset->options.split, SL_DEFAULT_SPLIT);
}

/* A split's files are either its lists or its annotations. */
static sl_status find_voc_splits(sl_dataset *dataset, sl_error *err)
{
    const sl_source *source = dataset->source;
    SL_TRY(sl_images_open(dataset, true, err));
    if (!is_default_split_requested(dataset))
        SL_TRY(add_lists(dataset, err));
    bool has_lists = dataset->split_count;
    for (size_t i = 0; i < source->count && !has_lists; i++) {
        const sl_source_file *file = &source->files[i];
        if (is_xml(file))
            SL_TRY(sl_dataset_add_split(
                dataset,
                is_default_split_requested(dataset) ? SL_DEFAULT_SPLIT : sl_get_split_name(file->name).text,
                &file, 1, err));
    }
    return SL_OK;
}

static bool has_annotation(const sl_source *source, const sl_source_file *sibling, const char *image)
{
    sl_path path;
    sl_error ignored;
    return sl_path_format(&path, &ignored, "%.*s%s", (int)sl_get_directory_length(sibling->name),
                          sibling->name, image) == SL_OK &&
           sl_source_find_by_stem(source, path.text, sl_get_stem_length(path.text), "xml");
}

/* Files are renamed far more often than their <filename> tags are updated, so `filename_tag` is only a
 * fallback, and never matches an image that has its own annotation. */
static sl_status find_image(sl_sample_builder *builder, const sl_source_file *xml, const char *id,
                            const char *filename_tag, sl_error *err)
{
    size_t length = strlen(sl_path_get_basename(id));
    bool tag_matches = strncmp(filename_tag, sl_path_get_basename(id), length) == 0 &&
                       sl_get_stem_length(filename_tag) == length;
    sl_path name, sibling;
    SL_TRY(sl_path_format(&name, err, "%s%s", id, tag_matches ? filename_tag + length : ""));
    if (tag_matches && !sl_is_image_name(filename_tag))
        name.text[strlen(id)] = 0;
    SL_TRY(sl_path_format(&sibling, err, "%.*s%s", (int)sl_get_directory_length(xml->name), xml->name,
                          sl_path_get_basename(name.text)));
    if (!builder->dataset->images->has_explicit_directory &&
        sl_images_find(builder->dataset->images, sibling.text, &builder->image, err) == SL_OK)
        return SL_OK;
    sl_status status = sl_image_resolver_find(&builder->resolver, name.text, &builder->image, err);
    sl_error ignored;
    if (status == SL_NOT_FOUND && *filename_tag &&
        !has_annotation(builder->dataset->source, xml, filename_tag) &&
        sl_image_resolver_find(&builder->resolver, filename_tag, &builder->image, &ignored) == SL_OK)
        return SL_OK;
    return status == SL_OK ? SL_OK : sl_fail_with_prefix(err, status, "%s", xml->display_name);
}

/* The image is resolved even if the XML is invalid, so that it is not treated as unannotated. */
static sl_status read_annotation(sl_sample_builder *builder, const sl_source_file *xml,
                                 size_t directory_length, sl_error *err)
{
    sl_path filename_tag;
    sl_error image_error;
    const char *id = xml->name + directory_length;
    filename_tag.text[0] = 0;
    SL_TRY(sl_path_format(&builder->source, err, "%.*s", (int)sl_get_stem_length(id), id));
    sl_status status = sl_voc_read(builder, xml, &filename_tag, err);
    sl_status image_status = find_image(builder, xml, builder->source.text, filename_tag.text, &image_error);
    if (status == SL_OK && image_status != SL_OK)
        *err = image_error;
    return status == SL_OK ? image_status : status;
}

static sl_status read_list_entry(const list_walk *walk, const sl_line *line, sl_error *err)
{
    sl_sample_builder *builder = walk->builder;
    const sl_source_file *xml;
    SL_TRY(sl_normalize_listed_path(&builder->source, line->text, err));
    SL_TRY(find_annotation(walk, builder->source.text, &xml, err));
    if (xml)
        return read_annotation(builder, xml, strlen(walk->directory.text), err);
    builder->sample.unannotated = true;
    return sl_line_prefix_error(
        line, sl_image_resolver_find(&builder->resolver, builder->source.text, &builder->image, err), err);
}

static sl_status emit_list_entry(void *context, sl_line *line, sl_error *err)
{
    const list_walk *walk = context;
    return sl_sample_builder_emit(walk->builder, read_list_entry(walk, line, err), err);
}

static sl_status walk_lists(sl_sample_builder *builder, const sl_split *split, sl_error *err)
{
    for (size_t i = 0; i < split->file_count; i++) {
        list_walk walk = {.builder = builder, .source = builder->dataset->source};
        SL_TRY(init_list_walk(&walk, split->files[i], err));
        sl_sample_builder_reset_resolver(builder, walk.directory.text, true);
        SL_TRY(sl_lines_visit(split->files[i], emit_list_entry, &walk, err));
    }
    return SL_OK;
}

/* Sets `matched` for the images that the annotations belong to. */
static sl_status emit_annotated(sl_sample_builder *builder, const sl_split *split, bool *matched,
                                sl_error *err)
{
    for (size_t i = 0; i < split->file_count; i++) {
        const sl_source_file *xml = split->files[i];
        if (!i || !sl_is_in_same_directory(xml->name, split->files[i - 1]->name))
            sl_sample_builder_reset_resolver(builder, xml->name, true);
        sl_status status = read_annotation(builder, xml, sl_get_directory_length(xml->name), err);
        bool has_image = builder->image.file.name;
        if (has_image && builder->image.index != SL_UNLISTED)
            matched[builder->image.index] = true;
        if (status != SL_UNSUPPORTED || has_image)
            SL_TRY(sl_sample_builder_emit(builder, status, err));
    }
    return SL_OK;
}

/* Emits the images that share a directory with annotated ones, unless other splits may share it too. */
static sl_status emit_unannotated(sl_sample_builder *builder, const sl_split *split, const bool *matched,
                                  sl_error *err)
{
    const sl_source *source = builder->dataset->images->source;
    bool is_default_split = strcmp(split->name, SL_DEFAULT_SPLIT) == 0;
    for (size_t start = 0, end; start < source->image_count; start = end) {
        bool has_match = false;
        for (end = start; end < source->image_count &&
                          sl_is_in_same_directory(source->images[start], source->images[end]);)
            has_match |= matched[end++];
        has_match &=
            is_default_split || strcmp(sl_get_split_name(source->images[start]).text, split->name) == 0;
        for (size_t i = start; has_match && i < end; i++) {
            if (matched[i])
                continue;
            builder->sample.unannotated = true;
            SL_TRY(
                sl_sample_builder_emit(builder, sl_source_get_image(source, i, &builder->image, err), err));
        }
    }
    return SL_OK;
}

static sl_status walk_voc_split(sl_sample_builder *builder, const sl_split *split, sl_error *err)
{
    if (!is_xml(split->files[0]))
        return walk_lists(builder, split, err);
    bool *matched = calloc(builder->dataset->images->source->image_count + 1, sizeof *matched);
    sl_status status = matched ? emit_annotated(builder, split, matched, err) : sl_fail_memory(err);
    if (status == SL_OK)
        status = emit_unannotated(builder, split, matched, err);
    free(matched);
    return status;
}

const sl_dataset_format sl_format_voc = {.name = "voc",
                                         .key_digits = 8,
                                         .detection = true,
                                         .detect = detect_voc,
                                         .find_splits = find_voc_splits,
                                         .walk = walk_voc_split};
