#include "common/image/save.h"

#include "common/base/string_utils.h"
#include "common/image/encode.h"

sl_status sl_image_encode_by_extension(const char *name, const sl_image *image, sl_buffer *file,
                                       sl_error *err)
{
    bool jpeg = sl_ends_with_ignore_case(name, ".jpg") || sl_ends_with_ignore_case(name, ".jpeg");
    return jpeg ? sl_jpeg_encode(image, SL_JPEG_QUALITY, file, err) : sl_png_encode(image, file, err);
}
