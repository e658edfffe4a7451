/* File output helpers for the export formats. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/base/files.h"
#include "common/image/encode.h"
#include "common/platform/file_system_sync.h"
#include "common/store/checksum.h"
#include "dbtool/export/export.h"
#include "formats/caffe/record_image.h"

enum { FLUSH_BYTES = 64 << 10, MAX_DECIMALS = 12, MAX_PER_FILE_SYNCS = 100 };

sl_status export_make_directory(const export_job *job, const char *directory, sl_error *err)
{
    sl_path path;
    SL_TRY(sl_path_format(&path, err, "%s/%s", job->directory, directory));
    return sl_make_directories(path.text, err);
}

sl_status text_file_create(const export_job *job, const char *directory, const char *stem,
                           const char *extension, text_file *text, sl_error *err)
{
    sl_path path;
    SL_TRY(sl_path_format(&path, err, "%s/%s%s%s%s", job->directory, directory, *directory ? "/" : "", stem,
                          extension));
    /* A file system may treat distinct names as equal. */
    if (sl_file_get_kind(path.text) != SL_ABSENT)
        return sl_fail(err, SL_EXISTS,
                       "%s: this file system treats the name as that of another file; export to another disk",
                       path.text);
    return sl_file_create(path.text, &text->file, err);
}

sl_status text_file_flush(text_file *text, bool force, sl_error *err)
{
    if (!force && text->pending.size < FLUSH_BYTES)
        return SL_OK;
    SL_TRY(sl_file_write(text->file, text->pending.data, text->pending.size, err));
    text->pending.size = 0;
    return SL_OK;
}

void text_file_close(text_file *text)
{
    sl_file_close(text->file);
    sl_buffer_free(&text->pending);
    *text = (text_file){0};
}

sl_status export_write_file(const export_job *job, const char *directory, const char *stem,
                            const char *extension, sl_bytes content, sl_error *err)
{
    text_file out = {0};
    SL_TRY(text_file_create(job, directory, stem, extension, &out, err));
    sl_status status = sl_file_write(out.file, content.data, content.size, err);
    text_file_close(&out);
    return status;
}

static sl_status sync_entry(void *directory, sl_directory_entry entry, sl_error *err)
{
    SL_TRY(stop_if_interrupted(err));
    sl_path path;
    SL_TRY(sl_path_format(&path, err, "%s/%s", (const char *)directory, entry.name));
    if (entry.kind == SL_DIRECTORY) {
        SL_TRY(sl_directory_visit(path.text, sync_entry, path.text, err));
        return sl_directory_sync(path.text, err);
    }
    sl_file *file;
    SL_TRY(sl_file_open_read_write(path.text, &file, err));
    sl_status status = sl_file_sync(file, err);
    sl_file_close(file);
    return status;
}

/* An fsync for each of a million files would take hours, but syncing the whole disk also waits for other
 * programs' writes. */
sl_status export_sync(const export_job *job, sl_error *err)
{
    sl_status status =
        job->image_count > MAX_PER_FILE_SYNCS ? sl_disk_sync(job->directory, err) : SL_UNSUPPORTED;
    if (status != SL_UNSUPPORTED)
        return status;
    SL_TRY(sl_directory_visit(job->directory, sync_entry, (void *)job->directory, err));
    return sl_directory_sync(job->directory, err);
}

sl_status append_json_string(sl_buffer *text, sl_bytes value, sl_error *err)
{
    json_t *string = sl_json_from_bytes(value);
    char *quoted = json_dumps(string, JSON_ENCODE_ANY);
    sl_status status = quoted ? sl_buffer_append(text, quoted, strlen(quoted), err) : sl_fail_memory(err);
    free(quoted);
    json_decref(string);
    return status;
}

sl_short_text format_pixel_coordinate(float fraction, int32_t side, double *pixels)
{
    double exact = (double)fraction * side, scale = 1;
    int decimals = 0;
    for (; decimals < MAX_DECIMALS && (float)(round(exact * scale) / scale / side) != fraction; decimals++)
        scale *= 10;
    *pixels = round(exact * scale) / scale;
    sl_short_text text;
    snprintf(text.text, sizeof text.text, "%.*f", decimals, *pixels);
    return text;
}

/* Splits the source's file name into stem and extension, if it is an image's. MNIST's records, for example,
 * all come from one file. */
static bool split_source(sl_bytes source, sl_bytes *stem, sl_short_text *extension)
{
    static const char *const image_extensions[] = {".jpg", ".jpeg", ".jpe", ".jfif", ".png",
                                                   ".bmp", ".ppm",  ".pgm", ".pbm",  ".pnm"};
    size_t start = source.size, dot = source.size;
    while (start && source.data[start - 1] != '/' && source.data[start - 1] != '\\')
        start--;
    for (size_t offset = start; offset < source.size; offset++)
        dot = source.data[offset] == '.' ? offset : dot;
    if (dot == source.size)
        return false;
    snprintf(extension->text, sizeof extension->text, "%.*s", (int)(source.size - dot),
             (const char *)source.data + dot);
    for (size_t i = 0; i < SL_COUNT(image_extensions); i++) {
        if (sl_equals_ignore_case(extension->text, image_extensions[i])) {
            *stem = (sl_bytes){source.data + start, dot - start};
            return true;
        }
    }
    return false;
}

static sl_status assign_image_name(export_job *job, const input_record *record, const char *directory,
                                   const char *format, exported_image *image, sl_error *err)
{
    sl_bytes stem = record->info.key;
    sl_short_text source_extension = {""};
    bool has_image_name = split_source(record->info.source, &stem, &source_extension);
    bool extension_matches =
        has_image_name &&
        (sl_equals_ignore_case(source_extension.text + 1, format) ||
         (strcmp(format, "jpg") == 0 && sl_equals_ignore_case(source_extension.text, ".jpeg")));
    image->stem = sanitize_file_name(stem);
    /* Tools read a YOLO label file of this name as the class list. */
    if (job->format == &export_format_yolo && sl_equals_ignore_case(image->stem.text, "classes"))
        image->stem.text[strlen("classes")] = '_';
    SL_TRY(reserve_unique_name(&job->used_names, sl_checksum_bytes(sl_string_to_bytes(directory), 0),
                               record->number, &image->stem, err));
    job->renamed_files +=
        strlen(image->stem.text) != stem.size || memcmp(image->stem.text, stem.data, stem.size) != 0;
    snprintf(image->name, sizeof image->name, "%s.%.4s", image->stem.text,
             extension_matches ? source_extension.text + 1 : format);
    return SL_OK;
}

sl_status export_write_image(export_job *job, const input_record *record, const char *directory,
                             exported_image *image, sl_error *err)
{
    const sl_datum *datum = &record->parsed->datum;
    sl_image_info info = {
        .extension = "png", .channels = datum->channels, .height = datum->height, .width = datum->width};
    if (datum->encoded) {
        SL_TRY(sl_image_probe(datum->data, &info, err));
    } else {
        if (datum->channels > 4)
            return sl_fail(err, SL_UNSUPPORTED, "no image file holds %d channels; use --format lmdb",
                           datum->channels);
        SL_TRY(sl_datum_decode_image(&job->decoder, datum, job->input.summary.rgb, (sl_decode_request){0},
                                     &job->pixels, err));
        SL_TRY(sl_png_encode(&job->pixels, &job->png, err));
    }
    image->shape = (sl_image_shape){info.channels, info.height, info.width};
    job->image_count++;
    SL_TRY(assign_image_name(job, record, directory, info.extension, image, err));
    return export_write_file(job, directory, image->name, "",
                             datum->encoded ? datum->data : sl_buffer_get_bytes(&job->png), err);
}
