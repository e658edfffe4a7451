/* JPEG codec, using libjpeg-turbo. The library reports errors by longjmp(), so each function that calls
 * setjmp() keeps its state in the caller's stack frame. */
#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <jpeglib.h>

#include <jerror.h>

#include "common/image/codec.h"
#include "common/image/encode.h"

/* Encoders write about ten scans. Each costs a pass over the image, however few bytes it takes. */
enum { MAX_SCANS = 200, ROWS_PER_CALL = 16, EXIF_MARKER = JPEG_APP0 + 1 };

typedef struct error_handler {
    struct jpeg_error_mgr base;
    jmp_buf jump_buffer;
    sl_status status;
    sl_error *err;
    bool detects_truncation, reached_eof;
} error_handler;

static _Noreturn void jump_to_handler(j_common_ptr jpeg, sl_status status)
{
    error_handler *errors = (error_handler *)jpeg->err;
    errors->status = status;
    longjmp(errors->jump_buffer, 1);
}

static sl_status fail_unsupported(const char *kind, sl_error *err)
{
    return sl_fail(err, SL_UNSUPPORTED, "%s JPEG files are not supported; convert it to PNG or plain JPEG",
                   kind);
}

static sl_status translate_error(j_common_ptr jpeg)
{
    const error_handler *errors = (error_handler *)jpeg->err;
    sl_error *err = errors->err;
    int code = jpeg->err->msg_code, detail = jpeg->err->msg_parm.i[0];
    char reason[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, reason);
    if (code == JERR_OUT_OF_MEMORY)
        return sl_fail_memory(err);
    if (!jpeg->is_decompressor)
        return sl_fail(err, SL_UNSUPPORTED, "cannot make a JPEG: %s", reason);
    if (errors->reached_eof)
        return sl_fail_truncated_image(err, "JPEG");
    if (code == JERR_BAD_PRECISION && (detail == 12 || detail == 16))
        return fail_unsupported(detail == 12 ? "12-bit" : "16-bit", err);
    if (code == JERR_SOF_UNSUPPORTED)
        return fail_unsupported(detail % 4 == 3 ? "lossless" : "hierarchical", err);
    return sl_fail_corrupt_image(err, "JPEG", reason);
}

static void handle_error(j_common_ptr jpeg)
{
    jump_to_handler(jpeg, translate_error(jpeg));
}

/* When pixel data is missing, the library warns and continues with gray or shifted blocks. */
static void handle_message(j_common_ptr jpeg, int level)
{
    error_handler *errors = (error_handler *)jpeg->err;
    if (level >= 0)
        return;
    switch (jpeg->err->msg_code) {
    case JWRN_ADOBE_XFORM:
    case JWRN_JFIF_MAJOR:
    case JWRN_NOT_SEQUENTIAL:
        return;
    case JWRN_EXTRANEOUS_DATA: /* Camera padding, or the zero-filled tail of an incomplete download. */
        if (!errors->reached_eof)
            return;
        break;
    case JWRN_JPEG_EOF: /* Perhaps only the end marker is missing. */
        errors->reached_eof = true;
        if (errors->detects_truncation)
            return;
        break;
    default:
        break;
    }
    handle_error(jpeg);
}

static struct jpeg_error_mgr *init_error_handler(error_handler *errors, sl_error *err)
{
    errors->err = err;
    jpeg_std_error(&errors->base);
    errors->base.error_exit = handle_error;
    errors->base.emit_message = handle_message;
    return &errors->base;
}

typedef struct decode_job {
    struct jpeg_decompress_struct jpeg;
    error_handler errors;
    struct jpeg_progress_mgr progress;
    sl_image_info *info;
    sl_read_request request;
    sl_image *row, *image;
} decode_job;

typedef sl_status decode_step(decode_job *job, sl_error *err);

static void limit_scans(j_common_ptr jpeg)
{
    if (((j_decompress_ptr)jpeg)->input_scan_number > MAX_SCANS)
        jump_to_handler(jpeg,
                        sl_fail(((error_handler *)jpeg->err)->err, SL_INVALID,
                                "the JPEG file has over %d scans; save it again as plain JPEG", MAX_SCANS));
}

static sl_status check_header(const struct jpeg_decompress_struct *jpeg, sl_error *err)
{
    if (jpeg->data_precision != 8)
        return fail_unsupported(jpeg->data_precision == 12 ? "12-bit" : "lossless", err);
    if (jpeg->jpeg_color_space == JCS_UNKNOWN)
        return fail_unsupported(jpeg->num_components == 2 ? "two-channel" : "many-channel", err);
    for (int i = 0; i < jpeg->num_components; i++)
        if (jpeg->max_h_samp_factor % jpeg->comp_info[i].h_samp_factor ||
            jpeg->max_v_samp_factor % jpeg->comp_info[i].v_samp_factor)
            return fail_unsupported("fractionally sampled", err);
    return sl_image_check_size(jpeg->image_height, jpeg->image_width, err);
}

static sl_status try_decode(decode_job *job, sl_bytes file, decode_step *step, sl_error *err)
{
    if (setjmp(job->errors.jump_buffer))
        return job->errors.status;
    struct jpeg_decompress_struct *jpeg = &job->jpeg;
    jpeg_create_decompress(jpeg);
    jpeg->progress = &job->progress;
    jpeg_mem_src(jpeg, file.data, file.size);
    if (job->info)
        jpeg_save_markers(jpeg, EXIF_MARKER, 0xffff);
    jpeg_read_header(jpeg, TRUE);
    SL_TRY(check_header(jpeg, err));
    job->errors.detects_truncation = !jpeg->arith_code && !jpeg_has_multiple_scans(jpeg);
    return step(job, err);
}

static sl_status run_decode_job(decode_job *job, sl_bytes file, decode_step *step, sl_error *err)
{
    if (file.size > UINT32_MAX)
        return sl_fail(err, SL_INVALID, "the JPEG file is over 4 GiB; scale it down");
    job->jpeg.err = init_error_handler(&job->errors, err);
    job->progress.progress_monitor = limit_scans;
    sl_status status = try_decode(job, file, step, err);
    jpeg_destroy_decompress(&job->jpeg);
    return status;
}

static sl_status read_image_info(decode_job *job, sl_error *)
{
    static const char exif[6] = "Exif";
    sl_image_info *info = job->info;
    info->extension = "jpg";
    info->channels = job->jpeg.num_components == 1 ? 1 : 3;
    info->stored_height = (int)job->jpeg.image_height;
    info->stored_width = (int)job->jpeg.image_width;
    for (jpeg_saved_marker_ptr marker = job->jpeg.marker_list; marker; marker = marker->next) {
        if (marker->data_length >= sizeof exif && !memcmp(marker->data, exif, sizeof exif - 1)) {
            info->orientation = sl_exif_parse_orientation(
                (sl_bytes){marker->data + sizeof exif, marker->data_length - sizeof exif});
            break;
        }
    }
    return SL_OK;
}

static void set_output_format(struct jpeg_decompress_struct *jpeg, int channels)
{
    jpeg->out_color_space = jpeg->num_components == 4 ? JCS_CMYK
                            : channels == 1           ? JCS_GRAYSCALE
                                                      : JCS_EXT_BGR;
}

/* Grayscale at 1/8 scale does little but the entropy decoding, which is what detects corruption. */
static sl_status validate_scans(decode_job *job, sl_error *err)
{
    struct jpeg_decompress_struct *jpeg = &job->jpeg;
    set_output_format(jpeg, 1);
    jpeg->scale_denom = 8;
    jpeg->do_block_smoothing = jpeg->do_fancy_upsampling = FALSE;
    jpeg_start_decompress(jpeg);
    SL_TRY(sl_image_reshape(job->row, jpeg->output_components, 1, (int)jpeg->output_width, err));
    while (jpeg->output_scanline < jpeg->output_height)
        jpeg_read_scanlines(jpeg, &job->row->pixels, 1);
    jpeg_finish_decompress(jpeg);
    return SL_OK;
}

/* CMYK is stored inverted, as Adobe's programs write it. The rounding is OpenCV's. */
static void convert_cmyk_to_bgr(sl_image *row)
{
    for (uint8_t *pixel = row->pixels, *end = pixel + sl_image_get_size(row); pixel < end; pixel += 4) {
        int ymc[3] = {pixel[2], pixel[1], pixel[0]}, black = pixel[3];
        for (int i = 0; i < 3; i++)
            pixel[i] = (uint8_t)(black - ((255 - ymc[i]) * black >> 8));
    }
}

static sl_status read_cmyk_rows(decode_job *job, sl_error *err)
{
    SL_TRY(sl_image_reshape(job->row, 4, 1, job->image->width, err));
    for (int y = 0; y < job->image->height; y++) {
        jpeg_read_scanlines(&job->jpeg, &job->row->pixels, 1);
        convert_cmyk_to_bgr(job->row);
        sl_image_convert_rows(job->row, job->image, y);
    }
    return SL_OK;
}

static JDIMENSION get_row_pointers(const sl_image *image, JDIMENSION first, JSAMPROW rows[ROWS_PER_CALL])
{
    int count = SL_MIN(ROWS_PER_CALL, image->height - (int)first);
    for (int i = 0; i < count; i++)
        rows[i] = sl_image_get_row(image, (int)first + i);
    return (JDIMENSION)count;
}

static void seek_to_region(struct jpeg_decompress_struct *jpeg, sl_region *region)
{
    /* Chroma is interpolated from neighboring pixels, so pixels at a cropped edge differ. */
    enum { MARGIN = 4 };
    JDIMENSION left = (JDIMENSION)SL_MAX(region->left - MARGIN, 0);
    JDIMENSION width = SL_MIN((JDIMENSION)(region->left + region->width + MARGIN), jpeg->output_width) - left;
    jpeg_crop_scanline(jpeg, &left, &width);
    region->left = (int)left;
    region->width = (int)width;
    if (region->top)
        jpeg_skip_scanlines(jpeg, (JDIMENSION)region->top);
}

static sl_status read_pixels(decode_job *job, sl_error *err)
{
    struct jpeg_decompress_struct *jpeg = &job->jpeg;
    set_output_format(jpeg, job->request.channels);
    jpeg->scale_denom = (unsigned)job->request.reduction;
    jpeg_start_decompress(jpeg);
    sl_region full_region = {0, 0, (int)jpeg->output_width, (int)jpeg->output_height};
    sl_region *region = job->request.region ? job->request.region : &full_region;
    if (job->request.region)
        seek_to_region(jpeg, region);
    SL_TRY(sl_image_reshape(job->image, job->request.channels, region->height, region->width, err));
    if (jpeg->out_color_space == JCS_CMYK)
        SL_TRY(read_cmyk_rows(job, err));
    JSAMPROW rows[ROWS_PER_CALL];
    for (int done; (done = (int)jpeg->output_scanline - region->top) < region->height;)
        jpeg_read_scanlines(jpeg, rows, get_row_pointers(job->image, (JDIMENSION)done, rows));
    if (!job->request.region)
        jpeg_finish_decompress(jpeg);
    return SL_OK;
}

static sl_status probe_jpeg(sl_bytes file, sl_image_info *info, sl_error *err)
{
    return run_decode_job(&(decode_job){.info = info}, file, read_image_info, err);
}

static sl_status read_jpeg(sl_bytes file, sl_read_request request, sl_image *row, sl_image *image,
                           sl_error *err)
{
    return run_decode_job(&(decode_job){.request = request, .row = row, .image = image}, file, read_pixels,
                          err);
}

static sl_status check_jpeg(sl_bytes file, sl_image *row, sl_error *err)
{
    return run_decode_job(&(decode_job){.row = row}, file, validate_scans, err);
}

const sl_image_codec sl_jpeg_codec = {probe_jpeg, read_jpeg, check_jpeg};

typedef struct encode_job {
    struct jpeg_compress_struct jpeg;
    error_handler errors;
    struct jpeg_destination_mgr destination;
    sl_buffer *file;
} encode_job;

static void grow_output(j_compress_ptr jpeg)
{
    encode_job *job = (encode_job *)jpeg;
    size_t written = job->file->size, extra_size = SL_MAX(written, (size_t)1 << 16);
    sl_status status = sl_buffer_resize(job->file, written + extra_size, job->errors.err);
    if (status != SL_OK)
        jump_to_handler((j_common_ptr)jpeg, status);
    job->destination.next_output_byte = job->file->data + written;
    job->destination.free_in_buffer = extra_size;
}

static boolean handle_full_output(j_compress_ptr jpeg)
{
    grow_output(jpeg);
    return TRUE;
}

static void trim_output(j_compress_ptr jpeg)
{
    encode_job *job = (encode_job *)jpeg;
    job->errors.status =
        sl_buffer_resize(job->file, job->file->size - job->destination.free_in_buffer, job->errors.err);
}

static sl_status try_encode(encode_job *job, const sl_image *image, int quality)
{
    if (setjmp(job->errors.jump_buffer))
        return job->errors.status;
    struct jpeg_compress_struct *jpeg = &job->jpeg;
    jpeg_create_compress(jpeg);
    jpeg->dest = &job->destination;
    jpeg->image_height = (JDIMENSION)image->height;
    jpeg->image_width = (JDIMENSION)image->width;
    jpeg->input_components = image->channels;
    jpeg->in_color_space = image->channels == 1 ? JCS_GRAYSCALE : JCS_EXT_BGR;
    jpeg_set_defaults(jpeg);
    jpeg_set_quality(jpeg, quality, TRUE);
    jpeg_start_compress(jpeg, TRUE);
    JSAMPROW rows[ROWS_PER_CALL];
    while (jpeg->next_scanline < jpeg->image_height)
        jpeg_write_scanlines(jpeg, rows, get_row_pointers(image, jpeg->next_scanline, rows));
    jpeg_finish_compress(jpeg);
    return job->errors.status;
}

sl_status sl_jpeg_encode(const sl_image *image, int quality, sl_buffer *file, sl_error *err)
{
    if (image->channels != 1 && image->channels != 3)
        return sl_fail(err, SL_UNSUPPORTED, "a JPEG holds 1 or 3 channels, not %d", image->channels);
    SL_TRY(sl_buffer_resize(file, 0, err));
    encode_job job = {.file = file,
                      .destination = {.init_destination = grow_output,
                                      .empty_output_buffer = handle_full_output,
                                      .term_destination = trim_output}};
    job.jpeg.err = init_error_handler(&job.errors, err);
    sl_status status = try_encode(&job, image, quality);
    jpeg_destroy_compress(&job.jpeg);
    return status;
}
