/* Fuzz targets for the dataset formats. An input is one byte of flags, then files, each a name line, the
 * content and FILE_SEPARATOR. They are read as a tar archive, so no name or listed path reaches the file
 * system. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "formats/datasets/boxes.h"
#include "formats/datasets/image_list.h"
#include "tests/fuzz/text_mutations.h"

#define FILE_SEPARATOR "\n@@"
#define IMAGE(name) name "\nP1 2 1 01" FILE_SEPARATOR

/* The low bits of the flags byte select one of the target's formats. */
enum { ONE_SPLIT = 0x80, SHUFFLE = 0x40, CLASSES_FILE = 0x20, KNOWN_CLASSES = 0x10, FORMAT_MASK = 3 };
enum { TAR_BLOCK = 512, MAX_NAME_BYTES = 64 };

static void append_member(sl_buffer *tar, sl_bytes name, sl_bytes content)
{
    enum { SIZE_OFFSET = 124, CHECKSUM_OFFSET = 148, TYPE_OFFSET = 156 };
    static const char padding[TAR_BLOCK];
    char header[TAR_BLOCK] = {[TYPE_OFFSET] = '0'};
    memcpy(header, name.data, SL_MIN(name.size, MAX_NAME_BYTES));
    snprintf(header + SIZE_OFFSET, 12, "%011o", (unsigned)content.size);
    unsigned checksum = 8 * ' ';
    for (size_t i = 0; i <= TYPE_OFFSET; i++)
        checksum += (uint8_t)header[i];
    snprintf(header + CHECKSUM_OFFSET, 8, "%07o", checksum & 0xffff);
    fuzz_append(tar, header, sizeof header);
    fuzz_append(tar, content.data, content.size);
    fuzz_append(tar, padding, -content.size % TAR_BLOCK);
}

static sl_path write_archive(sl_bytes files)
{
    static const char end_of_archive[2 * TAR_BLOCK];
    sl_buffer tar = {0};
    while (files.size) {
        sl_bytes content = fuzz_consume_until(&files, FILE_SEPARATOR),
                 name = fuzz_consume_until(&content, "\n");
        append_member(&tar, name, content);
    }
    fuzz_append(&tar, end_of_archive, sizeof end_of_archive);
    sl_path path = fuzz_write_file("dataset.tar", sl_buffer_get_bytes(&tar));
    sl_buffer_free(&tar);
    return path;
}

typedef struct sample_check {
    const sl_dataset *dataset;
    bool has_errors;
} sample_check;

static sl_status check_warning(void *, sl_sample_warning warning, const char *source, const char *detail,
                               sl_error *)
{
    REQUIRE(warning < SL_WARNING_KIND_COUNT && source && detail);
    return SL_OK;
}

static void check_boxes(const sl_dataset *dataset, const sl_sample *sample, sl_orientation orientation)
{
    bool transposed = sl_orientation_swaps_axes(orientation);
    sl_image_info image = {.height = transposed ? 40 : 30,
                           .width = transposed ? 30 : 40,
                           .stored_height = 30,
                           .stored_width = 40,
                           .orientation = orientation};
    sl_sample_box *boxes = calloc(sample->box_count + 1, sizeof *boxes);
    size_t count;
    REQUIRE(boxes);
    REQUIRE_OK(sl_sample_normalize_boxes(dataset, sample, &image, boxes, &count, check_warning, nullptr,
                                         &fuzz_error));
    for (const sl_sample_box *box = boxes; box < boxes + count; box++) {
        REQUIRE(box->xmin >= 0 && box->xmin < box->xmax && box->xmax <= 1);
        REQUIRE(box->ymin >= 0 && box->ymin < box->ymax && box->ymax <= 1);
        REQUIRE(box->label > 0 && (size_t)box->label < dataset->class_count);
    }
    free(boxes);
}

static sl_status check_sample(void *context, const sl_sample *sample, sl_error *err)
{
    sample_check *check = context;
    const sl_dataset *dataset = check->dataset;
    sl_arena arena = {0};
    sl_sample copy;
    REQUIRE_OK(sl_sample_copy(sample, &arena, &copy, err));
    REQUIRE(copy.source);
    sl_arena_free(&arena);
    if (sample->error) {
        check->has_errors = true;
        sl_error_set(&fuzz_error, "%s", sample->error);
        return SL_OK;
    }
    REQUIRE(sample->pixels.size == (size_t)sample->channels * (size_t)sample->height * (size_t)sample->width);
    REQUIRE(dataset->format->detection || dataset->format->sequences ||
            (size_t)sample->label < dataset->class_count);
    for (size_t i = 0; i < sample->token_count; i++)
        REQUIRE((size_t)sample->tokens[i] < dataset->class_count);
    check_boxes(dataset, sample, SL_UPRIGHT);
    check_boxes(dataset, sample, SL_ROTATE_90_CW);
    return SL_OK;
}

static bool read_splits(const sl_dataset *dataset)
{
    sample_check check = {.dataset = dataset};
    for (size_t i = 0; i < dataset->split_count; i++) {
        const char *name = dataset->splits[i].name;
        REQUIRE(*name && !strpbrk(name, "/\\") && strcmp(name, ".") != 0 && strcmp(name, "..") != 0);
        if (sl_dataset_read(dataset, &dataset->splits[i], check_sample, &check, &fuzz_error) != SL_OK)
            return false;
    }
    REQUIRE_OK(sl_dataset_visit_warnings(dataset, check_warning, nullptr, &fuzz_error));
    return !check.has_errors;
}

/* A NULL format means auto-detection. */
static bool run_dataset(sl_bytes input, const char *const formats[FORMAT_MASK + 1])
{
    static const char *const known[] = {"background", "dog", "1"};
    uint8_t flags = fuzz_consume_variant(&input);
    sl_path archive = write_archive(input), unpacked = fuzz_get_path("unpacked"),
            classes = fuzz_get_path("classes");
    sl_dataset_options options = {.format = formats[flags & FORMAT_MASK],
                                  .split = flags & ONE_SPLIT ? "train" : nullptr,
                                  .shuffle = flags & SHUFFLE,
                                  .labels = flags & CLASSES_FILE ? classes.text : nullptr,
                                  .known_classes = known,
                                  .known_class_count = flags & KNOWN_CLASSES ? SL_COUNT(known) : 0};
    sl_source source;
    sl_dataset dataset = {0};
    bool valid = sl_source_open(archive.text, unpacked.text, &source, &fuzz_error) == SL_OK &&
                 sl_dataset_open(&source, &options, &dataset, &fuzz_error) == SL_OK && read_splits(&dataset);
    sl_dataset_close(&dataset);
    sl_source_close(&source);
    return valid;
}

static void add_common_fixtures(fuzz_list *dictionary)
{
    fuzz_write_file("classes", FUZZ_BYTES("cat\ndog\n<unk>\n"));
    fuzz_add_tokens(dictionary, FILE_SEPARATOR
                    "|train|test|val2017|/|../|\\|.gz|.jpg|.txt|\r|\xef\xbb\xbf|\xc3\xa9|-1|2047|1e308|"
                    "9223372036854775807|\xff\xff\xff\xff");
}

static void add_cifar_seed(fuzz_list *seeds, const char *start, size_t record_size)
{
    sl_buffer files = {0};
    fuzz_append(&files, start, strlen(start));
    for (size_t i = 0; i < record_size; i++)
        fuzz_append(&files, "\1", 1);
    fuzz_add_variant(seeds, 0, sl_buffer_get_bytes(&files));
    sl_buffer_free(&files);
}

static void seed_idx_cifar(fuzz_list *seeds, fuzz_list *dictionary)
{
#define GZIPPED_LABELS "\37\213\10\0\0\0\0\0\4\3\1\12\0\365\377\0\0\10\1\0\0\0\2\1\2\164\374\211\142\12\0\0\0"
#define IDX_IMAGES "\n\0\0\x08\3\0\0\0\2\0\0\0\1\0\0\0\2wxyz" FILE_SEPARATOR
    fuzz_add_variant(seeds, 0,
                     FUZZ_BYTES("train-images-idx3-ubyte" IDX_IMAGES
                                "train-labels-idx1-ubyte\n\0\0\x08\1\0\0\0\2\1\2" FILE_SEPARATOR
                                "a/t10k-images.idx" IDX_IMAGES "a/t10k-labels.idx\n\0\0\x08\1\0\0\0\2\0\1"));
    fuzz_add_variant(seeds, CLASSES_FILE,
                     FUZZ_BYTES("images.idx" IDX_IMAGES "labels.idx.gz\n" GZIPPED_LABELS));
    add_cifar_seed(seeds, "batches.meta.txt\ncat\ndog" FILE_SEPARATOR "data_batch_1.bin\n", 3073);
    add_cifar_seed(seeds, "train.bin\n", 3074);
    add_common_fixtures(dictionary);
    fuzz_add_tokens(dictionary, "data_batch_2.bin|test_batch.bin|fine_label_names.txt|\x1f\x8b\x08");
}

static bool run_idx_cifar(sl_bytes input)
{
    return run_dataset(input, (const char *const[]){nullptr, "mnist", "cifar10", "cifar100"});
}

const fuzz_target fuzz_idx_cifar = {"idx-cifar", 8192, seed_idx_cifar, run_idx_cifar, nullptr};

static void seed_lists(fuzz_list *seeds, fuzz_list *dictionary)
{
    enum { WORDS = 2, CHARACTERS };
    fuzz_add_variant(seeds, SHUFFLE,
                     FUZZ_BYTES(IMAGE("images/a b.jpg") IMAGE(
                         "images/c.png") "train.txt\n# note\n\"a b.jpg\" 0\r\nC:\\old\\c.jpg\t2"));
    fuzz_add_variant(seeds, CLASSES_FILE, FUZZ_BYTES(IMAGE("x/val/a.jpg") "y/val.lst\na.jpg cat"));
    fuzz_add_variant(seeds, KNOWN_CLASSES,
                     FUZZ_BYTES(IMAGE("train/10/a.jpg") IMAGE("train/2/b") IMAGE("test/dog/c.png")));
    fuzz_add_variant(seeds, WORDS | CLASSES_FILE, FUZZ_BYTES("ptb.train.txt\ncat\xc2\xa0or dog\nend"));
    fuzz_add_variant(seeds, CHARACTERS, FUZZ_BYTES("a.txt\nna\xc3\xafve 12\n"));
    add_common_fixtures(dictionary);
}

static sl_status check_entry(void *, const sl_list_entry *entry, sl_error *)
{
    REQUIRE(entry->line && !strchr(entry->image, '\\'));
    return SL_OK;
}

static bool run_lists(sl_bytes input)
{
    /* The last file is also passed to the parser of ImageData list files. */
    sl_bytes last = input;
    for (sl_bytes rest = input; rest.size;)
        last = fuzz_consume_until(&rest, FILE_SEPARATOR);
    fuzz_consume_until(&last, "\n");
    (void)sl_list_visit(fuzz_write_file("list", last).text, check_entry, nullptr, &fuzz_error);
    return run_dataset(input, (const char *const[]){nullptr, "list", "words", "characters"});
}

const fuzz_target fuzz_lists = {"lists", 1024, seed_lists, run_lists, fuzz_mutate_number};

#define VOC_XML                                                                                              \
    "\n<annotation><filename>a.jpg</filename><size><width>30</width><height>40</height></size><object>"      \
    "<name>cat</name><difficult>1</difficult><bndbox><xmin>1</xmin><ymin>2</ymin><xmax>9</xmax>"             \
    "<ymax>8.5</ymax></bndbox></object></annotation>" FILE_SEPARATOR
#define COCO_BOX "{\"id\":5,\"image_id\":1,\"category_id\":7,\"bbox\":[1,2,\"3\",4],\"iscrowd\":1"

static void seed_boxes(fuzz_list *seeds, fuzz_list *dictionary)
{
    static const char *const datasets[] = {
        IMAGE("V/JPEGImages/a.jpg") "V/Annotations/a.xml" VOC_XML
                                    "V/ImageSets/Main/train.txt\na" FILE_SEPARATOR
                                    "V/ImageSets/Main/cat_train.txt\na -1" FILE_SEPARATOR
                                    "W/ImageSets/Main/test.txt\n",
        IMAGE("train/a.jpg") IMAGE("train/b.jpg") "train/c.xml" VOC_XML,
        IMAGE("train2017/a.jpg") "annotations/instances_train2017.json\n"
                                 "{\"images\":[{\"id\":1,\"file_name\":\"a.jpg\",\"width\":4,\"height\":3}],"
                                 "\"annotations\":[" COCO_BOX ",\"segmentation\":[[1,2]]}],"
                                 "\"categories\":[{\"id\":7,\"name\":\"cat\"}]}",
        IMAGE("images/train/a.jpg") "labels/train/a.txt\n1 .5 .5 .2 .2\n0 0 0 1 0 1 1" FILE_SEPARATOR
                                    "data.yaml\npath: ..\ntrain: images/train # c\nnames:\n  0: 'it''s'\n  "
                                    "2: \"\\xe9\"",
        IMAGE("a.jpg") "a.txt\n0 .5 .5 1 1 0 0 2" FILE_SEPARATOR
                       "data.yaml\nkpt_shape: [1,\n 3]\nnames:\n- cat\n- dog",
        IMAGE("t/a.jpg") "t/a.txt\n1 .5 .5 1 1" FILE_SEPARATOR
                         "data.yaml\nbase: &b {train: &t t, names: &n {0: cat}}\n<<: [*b]\n"
                         "val: [*t]\nnames:\n  <<: *n\n  1: dog\ndownload: |\n  names: x\n",
        IMAGE("obj/a.jpg") "t/a.txt\n0 .5 .5 1 1" FILE_SEPARATOR "obj.names\ncat" FILE_SEPARATOR
                           "train.txt\ndata/obj/a.jpg" FILE_SEPARATOR
                           "obj.data\ntrain = data/train.txt\nnames = obj.names",
        IMAGE("a.jpg") "a.xml" VOC_XML "b.txt\n1 1 2 30 40" FILE_SEPARATOR
                       "c.json\n{\"annotation\":[" COCO_BOX "}]}" FILE_SEPARATOR
                       "train.txt\na.jpg a.xml\na.jpg b.txt\na.jpg c.json",
    };
    for (size_t i = 0; i < SL_COUNT(datasets); i++)
        fuzz_add_variant(seeds, 0, fuzz_string_to_bytes(datasets[i]));
    add_common_fixtures(dictionary);
    fuzz_add_tokens(
        dictionary,
        "<object>|</object>|<part/>|<!DOCTYPE a [<!ENTITY b 'c'>]>|&amp;|\"coco_url\":|null|{}|[]|"
        "{0: a}|&b |*b|<<: |---|background|classes.txt|ImageSets/|Annotations/|labels/");
}

static bool run_boxes(sl_bytes input)
{
    return run_dataset(input, (const char *const[]){nullptr, "voc", "coco", "yolo"});
}

const fuzz_target fuzz_boxes = {"boxes", 2048, seed_boxes, run_boxes, fuzz_mutate_number};
