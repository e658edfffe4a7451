/* The table in docs/fields.md lists every field of the schema, and each field behaves as its column
 * documents. */
#include <stdio.h>
#include <string.h>

#include "common/base/files.h"
#include "common/base/string_utils.h"
#include "formats/caffe/message/reflection.h"
#include "formats/caffe/schema/solver.pb-c.h"
#include "tests/integration/fields/edit.h"
#include "tests/integration/fields/fixture_runner.h"
#include "tests/unit/train/backend/cuda/test_gpu.h"
#include "tests/unit/train/layers/cases.h"

typedef enum column { BLOCKS, SUPPORTED, LOGGED, HINT, REJECTED, COLUMN_COUNT } column;

/* The NULL-terminated names in each cell. */
typedef struct row {
    const char *names[COLUMN_COUNT][64];
    const sl_message_type *type;
} row;

typedef struct table {
    row rows[128];
    size_t count;
} table;

static void read_row(char *line, row *parsed)
{
    for (column c = BLOCKS; c < COLUMN_COUNT; c++) {
        size_t count = 0;
        for (line++; *(line += strcspn(line, "`|\n")) == '`'; line++) {
            CHECK(count + 1 < SL_COUNT(parsed->names[c]));
            parsed->names[c][count++] = ++line;
            line += strcspn(line, "`");
            *line = '\0';
        }
        CHECK(*line == '|');
    }
}

static bool contains_name(const char *const *names, const char *name)
{
    while (*names && strcmp(*names, name) != 0)
        names++;
    return *names;
}

/* Excludes weights, and the V1 syntax, which is upgraded before anything reads it. */
static bool is_settings_message(const sl_field *field)
{
    static const char *const excluded[] = {"blobs", "mean_image", "description", "layers", nullptr};
    return field->type == PROTOBUF_C_TYPE_MESSAGE && !contains_name(excluded, field->name);
}

/* Assigns each row its message type, recursing from the block called `block`. */
static void match_rows(table *fields, const char *block, const sl_message_type *type)
{
    row *found = fields->rows;
    while (found < fields->rows + fields->count && !contains_name(found->names[BLOCKS], block))
        found++;
    if (found == fields->rows + fields->count)
        FAIL("the table has no row for %s", block);
    CHECK(!found->type || found->type == type);
    found->type = type;
    for (const sl_field *field = type->fields; field < type->fields + type->n_fields; field++)
        if (is_settings_message(field))
            match_rows(fields, field->name, field->descriptor);
}

static const table *read_table(void)
{
    sl_buffer file = {0};
    CHECK_OK(sl_read_file("docs/fields.md", UINT32_MAX, &file, &err));
    table *fields = test_alloc(1, sizeof *fields);
    for (const char *line = (const char *)file.data; (line = strstr(line, "\n| `")); line++) {
        CHECK(fields->count < SL_COUNT(fields->rows));
        size_t length = strcspn(line + 1, "\n");
        read_row(memcpy(test_alloc(length + 1, 1), line + 1, length), &fields->rows[fields->count++]);
    }
    sl_buffer_free(&file);
    match_rows(fields, "solver", &caffe__solver_parameter__descriptor);
    return fields;
}

TEST(the_table_lists_each_field_once)
{
    const table *fields = read_table();
    for (const row *r = fields->rows; r < fields->rows + fields->count; r++) {
        if (!r->type)
            FAIL("the schema has no %s", r->names[BLOCKS][0]);
        for (const sl_field *field = r->type->fields; field < r->type->fields + r->type->n_fields; field++) {
            /* The per-layer-type `_param` blocks appear only as rows. */
            int occurrences = r->type == &caffe__layer_parameter__descriptor && strstr(field->name, "_param");
            for (column c = SUPPORTED; c < COLUMN_COUNT; c++)
                occurrences += contains_name(r->names[c], field->name);
            if (occurrences != 1)
                FAIL("%s of %s is listed %d times", field->name, r->names[BLOCKS][0], occurrences);
        }
    }
}

typedef struct fixture {
    const char *text;
    run_outcome baseline; /* Its diagnostics are NULL until it has run. */
} fixture;

/* The array ends with a zeroed element. */
static fixture *read_fixtures(void)
{
    test_cases files[] = {test_cases_read("tests/integration/fields/fixtures.txt"),
                          test_cases_read("tests/unit/train/layers/nets.txt"),
                          test_cases_read("tests/unit/train/layers/random_nets.txt")};
    fixture *fixtures = test_alloc(files[0].count + files[1].count + files[2].count + 1, sizeof *fixtures),
            *next = fixtures;
    for (size_t f = 0; f < SL_COUNT(files); f++)
        for (size_t i = 0; i < files[f].count; i++)
            next++->text = files[f].texts[i];
    return fixtures;
}

/* Fills `settings`, NULL-terminated, with the fixture's own suggestions, the empty setting, and sample values
 * of the field's type. */
static void list_settings(const fixture *source, const sl_field *field, const char **settings)
{
    static const char *const bool_values[] = {": true", ": false", nullptr},
                             *const string_values[] = {": 'other'", nullptr},
                             *const float_values[] = {": 0.3", ": 0.95", ": 1.5", ": 0", nullptr},
                             *const integer_values[] = {": 2", ": 1", ": 0", ": 3", ": 9", nullptr},
                             *const message_values[] = {" { value: 0.3 }", " { }", nullptr},
                             *const no_values[] = {nullptr};
    const char *marker = test_format_string("#? %s", field->name);
    for (const char *position = source->text; (position = strstr(position, marker)); position++)
        if (strchr(": ", position[strlen(marker)]))
            *settings++ = test_format_string("%.*s", (int)strcspn(position + 3, "\n"), position + 3);
    *settings++ = "";
    const char *const *values = field->type == PROTOBUF_C_TYPE_BOOL     ? bool_values
                                : field->type == PROTOBUF_C_TYPE_STRING ? string_values
                                : field->type == PROTOBUF_C_TYPE_FLOAT  ? float_values
                                : field->type == PROTOBUF_C_TYPE_ENUM   ? no_values
                                : field->type != PROTOBUF_C_TYPE_MESSAGE
                                    ? integer_values
                                    : message_values + !strstr(field->name, "filler");
    for (; *values; values++)
        *settings++ = test_format_string("%s%s", field->name, *values);
    const ProtobufCEnumDescriptor *enum_type =
        field->type == PROTOBUF_C_TYPE_ENUM ? field->descriptor : nullptr;
    for (size_t i = 0; enum_type && i < enum_type->n_values; i++)
        *settings++ = test_format_string("%s: %s", field->name, enum_type->values[i].name);
    *settings = nullptr;
}

/* The observed effects of changing one field. */
typedef struct observed_effects {
    const sl_field *field;
    const char *block;
    bool seen[COLUMN_COUNT];
} observed_effects;

static void run_baseline(fixture *source)
{
    source->baseline = run_fixture(source->text);
    if (source->baseline.status != SL_OK && !strstr(source->text, "# Refused"))
        FAIL("%s\n%s", source->baseline.diagnostics, source->text);
    /* The run must be deterministic, or every field would appear to have an effect. */
    CHECK(run_fixture(source->text).result_hash == source->baseline.result_hash);
}

static void probe_field_in_block(fixture *source, const char *block, observed_effects *effects)
{
    if (!source->baseline.diagnostics)
        run_baseline(source);
    bool is_constrained = strstr(source->text, test_format_string("#& %s\n", effects->field->name));
    const char *settings[32];
    list_settings(source, effects->field, settings);
    for (const char **setting = settings; *setting && !effects->seen[SUPPORTED]; setting++) {
        run_outcome changed =
            run_fixture(edit_set_field(source->text, block, effects->field->name, *setting));
        bool is_mentioned =
            strstr(changed.diagnostics, test_format_string(" %s", effects->field->name)) ||
            strstr(changed.diagnostics, test_format_string(" %s has no effect", effects->block));
        if (changed.status == SL_OK ? changed.result_hash != source->baseline.result_hash : is_constrained)
            effects->seen[SUPPORTED] = true;
        else if (changed.status != SL_OK)
            effects->seen[REJECTED] |=
                **setting && (is_mentioned || source->baseline.status == SL_UNSUPPORTED);
        else if (**setting)
            effects->seen[is_mentioned ? LOGGED : HINT] = true;
    }
}

/* A default value is neither logged nor rejected, so the effect of highest precedence counts. Returns
 * COLUMN_COUNT if none is observed. */
static column classify_field(fixture *fixtures, const row *r, const sl_field *field, column documented)
{
    observed_effects effects = {.field = field};
    for (fixture *next = fixtures; next->text; next++) {
        for (const char *const *name = r->names[BLOCKS]; (effects.block = *name); name++)
            for (const char *block = next->text; (block = edit_find_block(block, *name));)
                if (!effects.seen[SUPPORTED])
                    probe_field_in_block(next, block, &effects);
        if (documented != HINT && effects.seen[documented])
            break;
    }
    static const column precedence[] = {SUPPORTED, LOGGED, REJECTED, HINT};
    for (size_t i = 0; i < SL_COUNT(precedence); i++)
        if (effects.seen[precedence[i]])
            return precedence[i];
    return COLUMN_COUNT;
}

TEST(each_field_behaves_as_documented)
{
    static const char *const column_names[] = {
        nullptr, "supported", "logged", "silently ignored", "rejected", "in no fixture that runs"};
    sl_device_close(test_open_gpu(
        (sl_device_options){0})); /* Loads the simulator, so that solver_mode can select a GPU. */
    const table *fields = read_table();
    fixture *fixtures = read_fixtures();
    int mismatch_count = 0;
    for (const row *r = fields->rows; r < fields->rows + fields->count; r++)
        for (column documented = SUPPORTED; documented < COLUMN_COUNT; documented++)
            for (const char *const *name = r->names[documented]; *name; name++) {
                const sl_field *field = protobuf_c_message_descriptor_get_field_by_name(r->type, *name);
                if (!field)
                    FAIL("%s has no field %s", r->names[BLOCKS][0], *name);
                column observed = classify_field(fixtures, r, field, documented);
                if (observed != documented)
                    printf("# %s of %s is %s\n", *name, r->names[BLOCKS][0], column_names[observed]);
                mismatch_count += observed != documented;
            }
    assert_int_equal(mismatch_count, 0);
}

TEST_MAIN(cmocka_unit_test(the_table_lists_each_field_once),
          cmocka_unit_test(each_field_behaves_as_documented))
