/* Reads text with one sequence per line, tokenized into words or characters. The classes are the
 * vocabulary. */
#include <stdlib.h>
#include <string.h>

#include "common/base/log.h"
#include "formats/datasets/sample_builder.h"

#define UNKNOWN_TOKEN "<unk>"
#define NO_BREAK_SPACE "\xc2\xa0"

/* Any text could be sequences, so this format needs an explicit --format. */
static bool is_never_detected(const sl_source *)
{
    return false;
}

/* Returns the split in names like "train.txt", "ptb.valid.txt" and "test/part1.txt"; else "". */
static sl_short_text parse_split_name(const char *name)
{
    sl_short_text split = sl_find_split_in_path(name);
    for (const char *word = sl_path_get_basename(name); *word && !*split.text; word += *word != 0) {
        size_t length = strcspn(word, "._- ");
        if (length < sizeof split.text && sl_is_split_name(word, length))
            memcpy(split.text, word, length);
        word += length;
    }
    return split;
}

static bool is_sequence_file(const sl_dataset *dataset, const sl_source_file *file)
{
    const char *labels = dataset->options.labels;
    if (dataset->source->explicit_file)
        return file == dataset->source->explicit_file;
    return sl_has_extension(sl_source_get_canonical_name(file).text, "txt|tokens|raw") &&
           !(labels && strcmp(sl_path_get_basename(labels), sl_path_get_basename(file->name)) == 0);
}

static sl_status find_sequence_splits(sl_dataset *dataset, sl_error *err)
{
    const sl_source *source = dataset->source;
    bool has_splits = false;
    for (size_t i = 0; i < source->count; i++)
        has_splits |=
            is_sequence_file(dataset, &source->files[i]) && *parse_split_name(source->files[i].name).text;
    for (size_t i = 0; i < source->count; i++) {
        const sl_source_file *file = &source->files[i];
        if (!is_sequence_file(dataset, file))
            continue;
        sl_short_text split = has_splits ? parse_split_name(file->name) : (sl_short_text){SL_DEFAULT_SPLIT};
        if (*split.text)
            SL_TRY(sl_dataset_add_split(dataset, split.text, &file, 1, err));
        else
            sl_log("Skipping %s, whose name has no split such as train or test", file->display_name);
    }
    return dataset->split_count
               ? SL_OK
               : sl_fail(err, SL_INVALID, "%s: holds no .txt file; name the file of sequences", source->path);
}

typedef struct tokenizer {
    sl_sample_builder *builder;
    float *tokens;
    size_t capacity;
} tokenizer;

static sl_status add_token(tokenizer *state, const char *name, sl_error *err)
{
    sl_classes *vocabulary = state->builder->dataset->classes;
    sl_sample *sample = &state->builder->sample;
    if (vocabulary->labels_path && sl_classes_find(vocabulary, name) == SL_NO_CLASS) {
        if (sl_classes_find(vocabulary, UNKNOWN_TOKEN) == SL_NO_CLASS)
            return sl_fail(err, SL_INVALID,
                           "the token '%.60s' is not in %s; add it there, or add " UNKNOWN_TOKEN, name,
                           vocabulary->labels_path);
        name = UNKNOWN_TOKEN;
    }
    int32_t token;
    SL_TRY(sl_classes_resolve_name(vocabulary, name, &token, err));
    SL_TRY(SL_RESERVE(state->tokens, state->capacity, sample->token_count + 1, err));
    state->tokens[sample->token_count++] = (float)token;
    sample->tokens = state->tokens;
    return SL_OK;
}

/* Text that was copied from web pages or word processors has no-break spaces between some words. */
static char *replace_no_break_spaces(char *text)
{
    for (char *cursor = text; (cursor = strstr(cursor, NO_BREAK_SPACE));)
        memset(cursor, ' ', strlen(NO_BREAK_SPACE));
    return sl_trim_whitespace(text);
}

static sl_status tokenize_line(tokenizer *state, char *text, sl_error *err)
{
    SL_TRY(sl_check_utf8(text, err));
    bool by_words = state->builder->dataset->format->sequences == SL_TOKEN_WORDS;
    while (*text) {
        char *end = text + (by_words ? strcspn(text, SL_BLANKS) : sl_utf8_get_char_length(text)),
             saved_char = *end;
        *end = 0;
        SL_TRY(add_token(state, text, err));
        *end = saved_char;
        text = end + (by_words ? strspn(end, SL_BLANKS) : 0);
    }
    return SL_OK;
}

static sl_status emit_line(void *context, sl_line *line, sl_error *err)
{
    tokenizer *state = context;
    if (state->builder->dataset->format->sequences == SL_TOKEN_WORDS)
        line->text = replace_no_break_spaces(line->text);
    if (!*line->text)
        return SL_OK;
    state->builder->sample.source = line->file->name;
    return sl_sample_builder_emit(
        state->builder, sl_line_prefix_error(line, tokenize_line(state, line->text, err), err), err);
}

static sl_status walk_sequence_split(sl_sample_builder *builder, const sl_split *split, sl_error *err)
{
    tokenizer state = {.builder = builder};
    sl_status status = SL_OK;
    for (size_t i = 0; i < split->file_count && status == SL_OK; i++)
        status = sl_lines_visit(split->files[i], emit_line, &state, err);
    free(state.tokens);
    return status;
}

#define SEQUENCE_FORMAT_FIELDS                                                                               \
    .key_digits = 8, .detect = is_never_detected, .find_splits = find_sequence_splits,                       \
    .walk = walk_sequence_split
const sl_dataset_format sl_format_words = {
    .name = "words", .sequences = SL_TOKEN_WORDS, SEQUENCE_FORMAT_FIELDS};
const sl_dataset_format sl_format_characters = {
    .name = "characters", .sequences = SL_TOKEN_CHARACTERS, SEQUENCE_FORMAT_FIELDS};
