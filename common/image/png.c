/* PNG codec, using libpng. */
#include <png.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/byte_reader.h"
#include "common/image/codec.h"
#include "common/image/encode.h"

typedef struct decode_job {
    png_structp png;
    png_infop header;
    sl_bytes input;
    bool reached_eof, out_of_memory;
    sl_error *err;
    sl_image_info *info;
    int channels;
    sl_image *image; /* NULL when only checking. */
} decode_job;

typedef sl_status decode_step(decode_job *job);

static void handle_error(png_structp png, const char *reason)
{
    decode_job *job = png_get_error_ptr(png);
    (void)(job->reached_eof ? sl_fail_truncated_image(job->err, "PNG")
                            : sl_fail_corrupt_image(job->err, "PNG", reason));
    png_longjmp(png, 1);
}

/* Warnings concern only metadata. */
static void ignore_warning(png_structp, const char *)
{
}

/* libpng reports a failed allocation as corruption, or skips the chunk, which may hold the orientation. */
static void *allocate_memory(png_structp png, png_alloc_size_t size)
{
    void *block = malloc(size);
    ((decode_job *)png_get_mem_ptr(png))->out_of_memory |= !block;
    return block;
}

static void read_input(png_structp png, uint8_t *data, size_t size)
{
    decode_job *job = png_get_io_ptr(png);
    sl_bytes slice;
    job->reached_eof = !sl_bytes_read_slice(&job->input, size, &slice);
    if (job->reached_eof)
        png_error(png, "truncated");
    memcpy(data, slice.data, size);
}

static sl_status try_decode(decode_job *job, decode_step *step)
{
    if (setjmp(png_jmpbuf(job->png)))
        return SL_CORRUPT;
    png_set_read_fn(job->png, job, read_input);
    png_set_user_limits(job->png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    /* Of the optional chunks only EXIF matters; text and profiles would be inflated for nothing. */
    png_set_keep_unknown_chunks(job->png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_set_keep_unknown_chunks(job->png, PNG_HANDLE_CHUNK_AS_DEFAULT, (const uint8_t *)"eXIf", 1);
    png_read_info(job->png, job->header);
    SL_TRY(sl_image_check_size(png_get_image_height(job->png, job->header),
                               png_get_image_width(job->png, job->header), job->err));
    return step(job);
}

static sl_status run_decode_job(decode_job *job, decode_step *step)
{
    job->png = png_create_read_struct_2(PNG_LIBPNG_VER_STRING, job, handle_error, ignore_warning, job,
                                        allocate_memory, nullptr);
    job->header = png_create_info_struct(job->png);
    sl_status status = job->header ? try_decode(job, step) : sl_fail_memory(job->err);
    png_destroy_read_struct(&job->png, &job->header, nullptr);
    return job->out_of_memory ? sl_fail_memory(job->err) : status;
}

static bool has_color(const decode_job *job)
{
    return png_get_color_type(job->png, job->header) & PNG_COLOR_MASK_COLOR;
}

static sl_status read_image_info(decode_job *job)
{
    sl_image_info *info = job->info;
    info->extension = "png";
    info->channels = has_color(job) ? 3 : 1;
    info->stored_height = (int)png_get_image_height(job->png, job->header);
    info->stored_width = (int)png_get_image_width(job->png, job->header);
    png_uint_32 exif_size;
    uint8_t *exif;
    if (png_get_eXIf_1(job->png, job->header, &exif_size, &exif))
        info->orientation = sl_exif_parse_orientation((sl_bytes){exif, exif_size});
    return SL_OK;
}

static void set_output_format(const decode_job *job)
{
    png_set_expand(job->png);
    png_set_strip_16(job->png);
    png_set_strip_alpha(job->png);
    if (job->channels == 3 && has_color(job))
        png_set_bgr(job->png);
    else if (job->channels == 3)
        png_set_gray_to_rgb(job->png);
    else if (has_color(job))
        png_set_rgb_to_gray(job->png, PNG_ERROR_ACTION_NONE, 0.299, 0.587);
}

static sl_status read_rows(decode_job *job)
{
    int height = (int)png_get_image_height(job->png, job->header);
    int width = (int)png_get_image_width(job->png, job->header);
    if (job->image) {
        set_output_format(job);
        SL_TRY(sl_image_reshape(job->image, job->channels, height, width, job->err));
    }
    int passes = png_set_interlace_handling(job->png);
    png_read_update_info(job->png, job->header);
    if (job->image && png_get_rowbytes(job->png, job->header) != sl_image_get_row_size(job->image))
        png_error(job->png, "rows of the wrong size");
    for (int pass = 0; pass < passes; pass++)
        for (int y = 0; y < height; y++)
            png_read_row(job->png, job->image ? sl_image_get_row(job->image, y) : nullptr, nullptr);
    png_read_end(job->png, nullptr);
    return SL_OK;
}

static sl_status probe_png(sl_bytes file, sl_image_info *info, sl_error *err)
{
    return run_decode_job(&(decode_job){.input = file, .err = err, .info = info}, read_image_info);
}

static sl_status read_png(sl_bytes file, sl_read_request request, sl_image *, sl_image *image, sl_error *err)
{
    decode_job job = {.input = file, .err = err, .channels = request.channels, .image = image};
    return run_decode_job(&job, read_rows);
}

static sl_status check_png(sl_bytes file, sl_image *row, sl_error *err)
{
    return read_png(file, (sl_read_request){0}, row, nullptr, err);
}

const sl_image_codec sl_png_codec = {probe_png, read_png, check_png};

sl_status sl_png_encode(const sl_image *image, sl_buffer *file, sl_error *err)
{
    static const png_uint_32 formats[] = {PNG_FORMAT_GRAY, PNG_FORMAT_GA, PNG_FORMAT_BGR, PNG_FORMAT_BGRA};
    if (image->channels < 1 || image->channels > (int)SL_COUNT(formats))
        return sl_fail(err, SL_UNSUPPORTED, "a PNG holds 1 to 4 channels, not %d", image->channels);
    png_image png = {.version = PNG_IMAGE_VERSION,
                     .width = (png_uint_32)image->width,
                     .height = (png_uint_32)image->height,
                     .format = formats[image->channels - 1]};
    png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
    SL_TRY(sl_buffer_resize(file, size, err));
    /* The image is valid and the buffer large enough, so a failure means out of memory. */
    if (!png_image_write_to_memory(&png, file->data, &size, 0, image->pixels, 0, nullptr))
        return sl_fail(err, SL_NO_MEMORY, "cannot make a PNG: %s", png.message);
    return sl_buffer_resize(file, size, err);
}
