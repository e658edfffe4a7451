#include "formats/caffe/text/suggestions.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "formats/caffe/schema/solver.pb-c.h"

SL_PRINTF(2, 3) static void append_hint(sl_suggestion *hint, const char *format, ...)
{
    size_t length = strlen(hint->text);
    va_list args;
    va_start(args, format);
    vsnprintf(hint->text + length, sizeof hint->text - length, format, args);
    va_end(args);
}

static bool has_field(const sl_message_type *type, const char *name)
{
    return protobuf_c_message_descriptor_get_field_by_name(type, name) != nullptr;
}

static void suggest_other_message_type(sl_suggestion *hint, const sl_message_type *type, const char *unknown)
{
    static const struct {
        const sl_message_type *parsed_type, *intended_type;
        const char *advice;
    } confusable_types[] = {
        {&caffe__net_parameter__descriptor, &caffe__solver_parameter__descriptor,
         "it belongs in a solver, but a net is expected here"},
        {&caffe__solver_parameter__descriptor, &caffe__net_parameter__descriptor,
         "it belongs in a net, but a solver is expected here"},
        {&caffe__layer_parameter__descriptor, &caffe__v1_layer_parameter__descriptor,
         "it belongs to the old 'layers' syntax: write param { lr_mult: 1 decay_mult: 1 }"},
        {&caffe__v1_layer_parameter__descriptor, &caffe__layer_parameter__descriptor,
         "it needs the current syntax: write 'layer', not 'layers', throughout"},
    };
    for (size_t i = 0; i < SL_COUNT(confusable_types); i++)
        if (confusable_types[i].parsed_type == type && has_field(confusable_types[i].intended_type, unknown))
            append_hint(hint, "; %s", confusable_types[i].advice);
}

/* Whether `message` already sets `block`, or is a layer whose type uses it. */
static bool is_likely_block(const ProtobufCMessage *message, const sl_field *block)
{
    if (sl_field_is_set(message, block))
        return true;
    const Caffe__LayerParameter *layer = (const Caffe__LayerParameter *)message;
    if (message->descriptor != &caffe__layer_parameter__descriptor || !layer->type)
        return false;
    sl_suggestion name = {""};
    append_hint(&name, "%.64sParameter", layer->type);
    return strcmp(name.text, ((const sl_message_type *)block->descriptor)->short_name) == 0;
}

static void suggest_nested_block(sl_suggestion *hint, const ProtobufCMessage *message, const char *unknown,
                                 bool only_likely)
{
    enum { MAX_SUGGESTIONS = 3 };
    const sl_message_type *type = message->descriptor;
    for (unsigned i = 0, suggestion_count = 0; i < type->n_fields && suggestion_count < MAX_SUGGESTIONS;
         i++) {
        const sl_field *block = &type->fields[i];
        bool obsolete = block->descriptor == &caffe__v1_layer_parameter__descriptor ||
                        block->descriptor == &caffe__v0_layer_parameter__descriptor;
        if (block->type == PROTOBUF_C_TYPE_MESSAGE && !obsolete && has_field(block->descriptor, unknown) &&
            (!only_likely || is_likely_block(message, block)))
            append_hint(hint, "%s %s { }", suggestion_count++ ? " or" : "; it belongs inside", block->name);
    }
}

static void suggest_parent_block(sl_suggestion *hint, const sl_parse_scope *scope, const char *unknown)
{
    for (; scope->parent && !*hint->text; scope = scope->parent)
        if (has_field(scope->parent->message->descriptor, unknown))
            append_hint(hint, "; it belongs outside the '%s' of line %d: is a '}' missing?", scope->name,
                        scope->start.line);
}

sl_suggestion sl_suggest_field(const sl_parse_scope *scope, const char *unknown)
{
    const sl_message_type *type = scope->message->descriptor;
    sl_suggestion hint = {""};
    suggest_nested_block(&hint, scope->message, unknown, true);
    suggest_parent_block(&hint, scope, unknown);
    if (!*hint.text)
        suggest_other_message_type(&hint, type, unknown);
    if (!*hint.text)
        suggest_nested_block(&hint, scope->message, unknown, false);
    if (*hint.text)
        return hint;
    sl_suggester suggester = {.input = unknown};
    for (unsigned i = 0; i < type->n_fields; i++)
        sl_suggester_add_candidate(&suggester, type->fields[i].name);
    append_hint(&hint, "%s",
                suggester.best_match ? sl_suggester_format_hint(&suggester).text
                                     : "; remove it if it comes from another fork of Caffe");
    return hint;
}

sl_suggestion sl_suggest_enum_value(const ProtobufCEnumDescriptor *type, const sl_token *unknown)
{
    enum { MAX_SUGGESTIONS = 8 };
    bool quoted = unknown->kind == SL_TOKEN_STRING;
    sl_token unquoted = {.text = unknown->text + quoted, .length = unknown->length - 2 * (size_t)quoted};
    sl_short_text input = sl_token_get_text(&unquoted);
    sl_suggester suggester = {.input = input.text};
    for (unsigned i = 0; i < type->n_values; i++)
        sl_suggester_add_candidate(&suggester, type->values[i].name);

    sl_suggestion hint = {""};
    if (suggester.best_match) {
        append_hint(&hint, "%s%s", quoted ? "; it takes no quotes" : "",
                    sl_suggester_format_hint(&suggester).text);
        return hint;
    }
    for (unsigned i = 0; i < SL_MIN(type->n_values, MAX_SUGGESTIONS); i++)
        append_hint(&hint, "%s %s", i ? "," : "; use one of", type->values[i].name);
    append_hint(&hint, "%s", type->n_values > MAX_SUGGESTIONS ? ", ..." : "");
    return hint;
}
