#include <inttypes.h>
#include <stdio.h>

#include "common/base/files.h"
#include "common/base/string_utils.h"
#include "common/image/draw.h"
#include "common/image/save.h"
#include "dbtool/commands.h"
#include "formats/caffe/record_image.h"

typedef struct get_job {
    bool raw, rgb, draw;
    sl_buffer value, encoded, text;
    sl_record record;
    sl_image_decoder decoder;
    sl_image image;
} get_job;

static sl_image_box get_box_corners(const sl_record_box *box)
{
    return (sl_image_box){box->xmin, box->ymin, box->xmax, box->ymax};
}

static void draw_boxes(const sl_store_summary *summary, const sl_record *record, sl_image *image)
{
    const sl_record_box *boxes = record->boxes;
    for (size_t i = 0; i < record->box_count; i++)
        sl_draw_outline(image, get_box_corners(&boxes[i]), sl_get_label_color(boxes[i].label));
    for (size_t i = 0; i < record->box_count; i++) {
        char number[16];
        snprintf(number, sizeof number, "%" PRId32, boxes[i].label);
        const char *name = get_class_name(summary, boxes[i].label);
        sl_draw_caption(image, get_box_corners(&boxes[i]), sl_get_label_color(boxes[i].label),
                        name ? name : number);
    }
}

static sl_status render_image(const sl_store_summary *summary, const char *output_path, get_job *job,
                              sl_error *err)
{
    sl_decode_request decode_request = {.channels = job->draw ? 3 : 0};
    SL_TRY(sl_datum_decode_image(&job->decoder, &job->record.datum, job->rgb || summary->rgb, decode_request,
                                 &job->image, err));
    if (job->draw)
        draw_boxes(summary, &job->record, &job->image);
    return sl_image_encode_by_extension(output_path, &job->image, &job->encoded, err);
}

static sl_status detokenize_sequence(const sl_store_summary *summary, const sl_datum *sequence,
                                     sl_buffer *text, sl_error *err)
{
    SL_TRY(sl_sequence_validate(sequence, summary->class_count, err));
    for (size_t i = 0; i < sequence->float_count; i++)
        SL_TRY(sl_buffer_printf(text, err, "%s%s", i && summary->sequences == SL_TOKEN_WORDS ? " " : "",
                                summary->class_names[(size_t)sl_datum_get_float(sequence, i)]));
    return sl_buffer_append(text, "\n", 1, err);
}

static sl_status load_content(sl_store *store, uint64_t record, const char *output_path, get_job *job,
                              sl_bytes *content, sl_error *err)
{
    if (job->raw) {
        SL_TRY(sl_store_read(store, record, &job->value, err));
        *content = sl_buffer_get_bytes(&job->value);
        return SL_OK;
    }
    SL_TRY(read_record(store, record, &job->value, &job->record, err));
    if (job->draw || job->rgb)
        SL_TRY(require_images(store, job->draw ? "--draw" : "--rgb", err));
    if (sl_store_get_summary(store)->sequences) {
        sl_status status =
            detokenize_sequence(sl_store_get_summary(store), &job->record.datum, &job->text, err);
        *content = sl_buffer_get_bytes(&job->text);
        return status == SL_OK ? SL_OK : fail_in_record(err, status, store, record);
    }
    *content = job->record.datum.data;
    if (job->record.datum.encoded && !job->draw)
        return SL_OK;
    sl_status status = render_image(sl_store_get_summary(store), output_path, job, err);
    if (status != SL_OK)
        return sl_fail_with_prefix(
            err, status, "%s: record %" PRIu64 " cannot be converted to an image, but --raw can save it",
            sl_store_get_path(store), record);
    *content = sl_buffer_get_bytes(&job->encoded);
    return SL_OK;
}

static sl_status save_record(sl_store *store, char **operands, void *settings, sl_error *err)
{
    int64_t record;
    if (!sl_parse_integer(operands[1], &record) || record < 0)
        return sl_fail(err, SL_USAGE, "'%s' is not a record number; 'dbtool ls' shows them", operands[1]);
    get_job *job = settings;
    if (job->raw && job->draw)
        return sl_fail(err, SL_USAGE, "--raw saves no image to draw on; give either it or --draw");
    sl_bytes content;
    SL_TRY(load_content(store, (uint64_t)record, operands[2], job, &content, err));
    if (strcmp(operands[2], "-") != 0)
        return sl_write_file(operands[2], content, err);
    if (fwrite(content.data, 1, content.size, stdout) != content.size)
        return sl_fail(err, SL_IO, "cannot write the record to standard output; is the disk full?");
    return SL_OK;
}

sl_status dbtool_get(int argc, char **argv, sl_error *err)
{
    get_job job = {0};
    const sl_option options[] = {
        {"draw", .help = "draw the boxes and their class names on the upright image", .flag = &job.draw},
        {"raw", .help = "save the record's own bytes, a serialised Datum or AnnotatedDatum",
         .flag = &job.raw},
        RGB_OPTION(job.rgb),
        {0},
    };
    const sl_syntax syntax = {
        .usage = "dbtool get STORE NUMBER OUT [options]",
        .description =
            "Saves one record, counting from 0. A stored image file is saved as it is. Raw pixels and\n"
            "drawings become a PNG, or a JPEG if OUT ends in .jpg. A sequence becomes a line of "
            "text.\nAn OUT of - is standard output.",
        .examples = "  dbtool get data/mnist/train 0 first.png\n"
                    "  dbtool get data/voc/train 7 boxes.jpg --draw\n"
                    "  dbtool get data/mnist/train 0 - --raw | "
                    "protoc --decode_raw\n",
        .options = options,
        .min_operands = 3,
        .max_operands = 3,
    };
    sl_status status = run_on_store(&syntax, argc, argv, save_record, &job, err);
    sl_buffer_free(&job.value);
    sl_buffer_free(&job.encoded);
    sl_buffer_free(&job.text);
    sl_record_free(&job.record);
    sl_image_decoder_free(&job.decoder);
    sl_image_free(&job.image);
    return status;
}
