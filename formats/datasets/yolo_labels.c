#include "formats/datasets/yolo_labels.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A normalized box may overflow, but coordinates beyond this are in pixels. */
static const double MAX_NORMALIZED_COORDINATE = 2;

/* "class x y width height", perhaps with a score, or "class x y x y x y ..." around a polygon. */
static sl_status parse_label_line(const char *text, bool keypoints, double *class_number, sl_sample_box *box,
                                  sl_error *err)
{
    double xywh[4] = {0}, low[2] = {INFINITY, INFINITY}, high[2] = {-INFINITY, -INFINITY}, value;
    size_t count = 0;
    bool valid = sl_consume_number(&text, class_number);
    for (; valid && *text && *text != '#' && (valid = sl_consume_number(&text, &value)); count++) {
        if (count < SL_COUNT(xywh))
            xywh[count] = value;
        low[count % 2] = fmin(low[count % 2], value);
        high[count % 2] = fmax(high[count % 2], value);
    }
    bool polygon = !keypoints && count > SL_COUNT(xywh) + 1;
    if (!valid || count < SL_COUNT(xywh) || (polygon && count % 2))
        return sl_fail(err, SL_INVALID,
                       "is not 'class x y width height' or a polygon; write numbers such as 0.5, "
                       "with spaces between them");
    double x = xywh[0], y = xywh[1], half_width = xywh[2] / 2, half_height = xywh[3] / 2;
    *box = polygon ? (sl_sample_box){.xmin = low[0], .ymin = low[1], .xmax = high[0], .ymax = high[1]}
                   : (sl_sample_box){.xmin = x - half_width,
                                     .ymin = y - half_height,
                                     .xmax = x + half_width,
                                     .ymax = y + half_height};
    if (fmax(box->xmax, box->ymax) > MAX_NORMALIZED_COORDINATE)
        return sl_fail(err, SL_INVALID, "seems to be in pixels; divide by the image's width and height");
    return SL_OK;
}

static bool is_label_line(char *line)
{
    double class_number;
    sl_sample_box box;
    sl_error ignored;
    return parse_label_line(line, false, &class_number, &box, &ignored) == SL_OK;
}

bool sl_is_yolo_labels(const sl_source_file *file)
{
    return sl_has_extension(file->name, "txt") && sl_lines_probe(file, is_label_line);
}

typedef struct label_parser {
    sl_sample_builder *builder;
    bool keypoints;
} label_parser;

static sl_status add_box(void *context, sl_line *line, sl_error *err)
{
    const label_parser *parser = context;
    double class_number;
    sl_sample_box box;
    if (*line->text == '#')
        return SL_OK;
    SL_TRY(sl_line_prefix_error(
        line, parse_label_line(line->text, parser->keypoints, &class_number, &box, err), err));
    SL_TRY(sl_line_prefix_error(
        line, sl_classes_resolve_number(parser->builder->dataset->classes, class_number, &box.label, err),
        err));
    return sl_line_prefix_error(line, sl_sample_builder_add_box(parser->builder, box, err), err);
}

sl_status sl_yolo_labels_read(sl_sample_builder *builder, const sl_source_file *file, bool keypoints,
                              sl_error *err)
{
    return sl_lines_visit(file, add_box, &(label_parser){builder, keypoints}, err);
}

static sl_status index_label_files(const sl_source *source, sl_stem_index *label_files, sl_error *err)
{
    if (label_files->names)
        return SL_OK;
    if (!(label_files->names = calloc(source->count + 1, sizeof *label_files->names)))
        return sl_fail_memory(err);
    for (size_t i = 0; i < source->count; i++)
        if (sl_has_extension(source->files[i].name, "txt"))
            label_files->names[label_files->count++] = source->files[i].name;
    sl_stem_index_sort(label_files);
    return SL_OK;
}

/* Searches the whole dataset, provided that no other image has the same stem. */
static sl_status find_by_stem(const sl_sample_builder *builder, sl_stem_index *label_files,
                              const sl_source_file **file, sl_error *err)
{
    const sl_source *source = builder->dataset->source;
    const char *image = builder->image.file.name, *const * names;
    SL_TRY(sl_images_build_index(builder->dataset->images, err));
    SL_TRY(index_label_files(source, label_files, err));
    if (sl_stem_index_find(&builder->dataset->images->stems, image, &names) > 1)
        return SL_OK;
    size_t count = sl_stem_index_find(label_files, image, &names);
    for (size_t i = 0; i < count; i++) {
        const sl_source_file *candidate = &source->files[sl_source_find_file_index(source, names[i])];
        if (count > 1 && !sl_is_yolo_labels(candidate))
            continue;
        if (*file)
            return sl_fail(err, SL_INVALID,
                           "%s: its labels could be %s or %s; name the directory of one of them",
                           builder->image.file.display_name, (*file)->name, candidate->name);
        *file = candidate;
    }
    return SL_OK;
}

static const sl_source_file *find_label_file(const sl_source *source, const char *image)
{
    return sl_source_find_by_stem(source, image, sl_get_stem_length(image), "txt");
}

/* Maps `image` to its path in the parallel labels/ tree. */
static sl_status get_parallel_label_path(const char *image, sl_path *path, sl_error *err)
{
    const char *directory = sl_find_directory_component(image, "images|jpegimages");
    return directory ? sl_path_format(path, err, "%.*slabels%s", (int)(directory - image), image,
                                      strchr(directory, '/'))
                     : sl_path_format(path, err, "labels/%s", image);
}

sl_status sl_yolo_labels_find(const sl_sample_builder *builder, sl_stem_index *label_files,
                              const sl_source_file **file, sl_error *err)
{
    const sl_source *source = builder->dataset->source;
    const char *image = builder->image.file.name;
    sl_path path;
    SL_TRY(get_parallel_label_path(image, &path, err));
    *file = find_label_file(source, path.text);
    if (!*file)
        *file = find_label_file(source, image);
    return *file ? SL_OK : find_by_stem(builder, label_files, file, err);
}

sl_status sl_yolo_labels_find_on_disk(const char *image, sl_resolved_file *storage,
                                      const sl_source_file **file, sl_error *err)
{
    sl_path paths[2];
    SL_TRY(sl_path_format(&paths[1], err, "%.*s.txt", (int)sl_get_stem_length(image), image));
    SL_TRY(get_parallel_label_path(paths[1].text, &paths[0], err));
    for (size_t i = 0; i < SL_COUNT(paths) && !*file; i++) {
        SL_TRY(sl_resolved_file_init("", paths[i].text, storage, err));
        *file = sl_file_get_kind(storage->file.path) == SL_FILE ? &storage->file : nullptr;
    }
    return SL_OK;
}
