/* Fuzz target for Datum and AnnotatedDatum, and for the encoded images that they contain. */
#include <string.h>

#include "common/image/encode.h"
#include "common/image/resize.h"
#include "common/store/comparators.h"
#include "formats/caffe/record_image.h"
#include "tests/fuzz/fuzz.h"

enum { RECORD, IMAGE_FILE, VARIANT_COUNT };
/* Larger images add no coverage, and take far longer. */
enum { MAX_PIXELS = 1 << 16 };

/* The headers of a 4x2 BMP. */
#define BMP(data_offset, bits, compression)                                                                  \
    "BM\0\0\0\0\0\0\0\0" data_offset "\0\0\0\x28\0\0\0\4\0\0\0\2\0\0\0\1\0" bits "\0" compression "\0\0\0"   \
    "--------------------"

static void add_image_files(fuzz_list *seeds)
{
    const sl_bytes files[] = {
        FUZZ_BYTES("P1 2 2 0110"),
        FUZZ_BYTES("P3 # c\n1 1 9 1 2 3"),
        FUZZ_BYTES("P4 9 1\nxy"),
        FUZZ_BYTES("P5 1 2 65535\r\nwxyz"),
        FUZZ_BYTES("P6 1 1 255\nxyz"),
        FUZZ_BYTES("BM\0\0\0\0\0\0\0\0\x20\0\0\0\x0c\0\0\0\2\0\1\0\1\0\1\0uvwxyz\x80"),
        FUZZ_BYTES(BMP("\x3a", "\x08", "\1") "wxyz\0\3xyz\0\0\0\0\2\1\0\2\0\0\1"),
        FUZZ_BYTES(BMP("\x3a", "\4", "\2") "wxyz\4\1\0\0\0\4xy\0\1"),
        FUZZ_BYTES(BMP("\x42", "\x10", "\3") "\0\xf8\0\0\xe0\7\0\0\x1f\0\0\0ssttuuvvwwxxyyzz"),
        FUZZ_BYTES(BMP("\x36", "\x18", "\0") "ssstttuuuvvvwwwxxxyyyzzz"),
    };
    for (size_t i = 0; i < SL_COUNT(files); i++)
        fuzz_add_variant(seeds, IMAGE_FILE, files[i]);
}

static void add_rotated_jpeg(fuzz_list *seeds, sl_bytes jpeg)
{
    static const char start[] = "\xff\xd8\xff\xe1\0\x1e"
                                "Exif\0\0MM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1\0\6\0\0";
    sl_buffer file = {0};
    fuzz_append(&file, start, sizeof start - 1);
    fuzz_append(&file, jpeg.data + 2, jpeg.size - 2);
    fuzz_add_variant(seeds, IMAGE_FILE, sl_buffer_get_bytes(&file));
    sl_buffer_free(&file);
}

static void add_records(fuzz_list *seeds, sl_datum datum)
{
    const sl_record_box boxes[] = {{2, 0, 0, 1, 1, true, 0}, {.label = 1}, {.label = 2}};
    sl_buffer bytes = {0};
    REQUIRE_OK(sl_datum_pack(&datum, &bytes, &fuzz_error));
    fuzz_add_variant(seeds, RECORD, sl_buffer_get_bytes(&bytes));
    REQUIRE_OK(sl_annotated_pack(&datum, boxes, SL_COUNT(boxes), &bytes, &fuzz_error));
    fuzz_add_variant(seeds, RECORD, sl_buffer_get_bytes(&bytes));
    sl_buffer_free(&bytes);
}

static void seed_records(fuzz_list *seeds, fuzz_list *dictionary)
{
    uint8_t pixels[3 * 2 * 3] = {1, 200, 30, 4, 50, 6};
    sl_image image = {3, 2, 3, pixels, 0};
    sl_buffer file = {0};
    add_records(seeds, (sl_datum){3, 2, 3, .data = {pixels, sizeof pixels}});
    add_records(seeds, sl_datum_from_tokens((const float[]){1, 2, 3}, 3));
    REQUIRE_OK(sl_png_encode(&image, &file, &fuzz_error));
    add_records(seeds, (sl_datum){.encoded = true, .data = sl_buffer_get_bytes(&file)});
    REQUIRE_OK(sl_jpeg_encode(&image, SL_JPEG_QUALITY, &file, &fuzz_error));
    add_rotated_jpeg(seeds, sl_buffer_get_bytes(&file));
    sl_buffer_free(&file);
    add_image_files(seeds);
    fuzz_add_tokens(dictionary,
                    "\xff\xff\xff\xff\x07|\xff\xff\xff\xff|\x32\x04wxyz|\x38\x01|II*|65535|\x80|\xff\xc2");
}

static bool decode_datum(const sl_datum *datum)
{
    sl_image_info info = {0};
    if (datum->encoded && sl_image_probe(datum->data, &info, &fuzz_error) != SL_OK)
        return false;
    if ((int64_t)info.height * info.width > MAX_PIXELS)
        return true;
    sl_image_decoder decoder = {0};
    sl_image image = {0}, resized = {0};
    bool valid =
        sl_datum_decode_image(&decoder, datum, true, (sl_decode_request){0}, &image, &fuzz_error) == SL_OK;
    if (datum->encoded) {
        REQUIRE(!valid || (image.height == info.height && image.width == info.width));
        REQUIRE(valid == (sl_image_check(&decoder, datum->data, &info, &fuzz_error) == SL_OK));
    }
    if (valid)
        REQUIRE_OK(sl_image_resize(&image, 3, 9, &resized, &fuzz_error));
    for (int channels = 1; valid && channels <= 3; channels += 2) {
        sl_decode_request request = {.channels = channels, .min_height = 1, .min_width = 1};
        if (sl_datum_decode_image(&decoder, datum, false, request, &image, &fuzz_error) == SL_OK)
            fuzz_touch_memory(image.pixels, sl_image_get_size(&image));
    }
    sl_image_free(&image);
    sl_image_free(&resized);
    sl_image_decoder_free(&decoder);
    return valid;
}

/* A serialized record parses again, and then serializes to the same bytes. */
static void check_round_trip(const sl_record *record)
{
    sl_buffer first_bytes = {0}, second_bytes = {0};
    sl_record reparsed = {0};
    REQUIRE_OK(sl_record_pack(record, &first_bytes, &fuzz_error));
    REQUIRE_OK(sl_record_view(sl_buffer_get_bytes(&first_bytes), &reparsed, &fuzz_error));
    REQUIRE_OK(sl_record_pack(&reparsed, &second_bytes, &fuzz_error));
    REQUIRE(reparsed.box_count == record->box_count);
    REQUIRE(sl_bytes_compare(sl_buffer_get_bytes(&first_bytes), sl_buffer_get_bytes(&second_bytes)) == 0);
    sl_record_free(&reparsed);
    sl_buffer_free(&first_bytes);
    sl_buffer_free(&second_bytes);
}

static bool run_records(sl_bytes input)
{
    if (fuzz_consume_variant(&input) % VARIANT_COUNT == IMAGE_FILE)
        return decode_datum(&(sl_datum){.encoded = true, .data = input});
    sl_record record = {0};
    bool valid = sl_record_view(input, &record, &fuzz_error) == SL_OK;
    if (valid) {
        check_round_trip(&record);
        (void)sl_sequence_validate(&record.datum, 4, &fuzz_error);
        valid = decode_datum(&record.datum);
    }
    sl_record_free(&record);
    return valid;
}

const fuzz_target fuzz_records = {"records", 2048, seed_records, run_records, nullptr};
