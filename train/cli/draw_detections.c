#include "train/cli/draw_detections.h"

#include <stdio.h>

#include "common/base/files.h"
#include "common/image/draw.h"
#include "common/image/save.h"

void draw_predictions(sl_image *image, const sl_prediction *predictions, size_t count, bool has_boxes)
{
    count = has_boxes ? count : SL_MIN(count, 1);
    for (int captions = !has_boxes; captions < 2; captions++) {
        for (size_t i = count; i-- > 0;) { /* The highest score is drawn last, on top. */
            const sl_prediction *prediction = &predictions[i];
            sl_image_box box = {prediction->box.x1, prediction->box.y1, prediction->box.x2,
                                prediction->box.y2};
            char text[96];
            if (prediction->score < 0)
                snprintf(text, sizeof text, "%.80s", sl_prediction_get_name(prediction).text);
            else
                snprintf(text, sizeof text, "%.80s %.2f", sl_prediction_get_name(prediction).text,
                         prediction->score);
            if (captions)
                sl_draw_caption(image, box, sl_get_label_color(prediction->label), text);
            else
                sl_draw_outline(image, box, sl_get_label_color(prediction->label));
        }
    }
}

sl_status write_image_file(const char *path, const sl_image *image, sl_error *err)
{
    sl_buffer file = {0};
    sl_status status = sl_image_encode_by_extension(path, image, &file, err);
    if (status == SL_OK)
        status = sl_write_file(path, sl_buffer_get_bytes(&file), err);
    sl_buffer_free(&file);
    return status;
}
