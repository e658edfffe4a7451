#include "train/cli/log_file.h"

#include <string.h>

#include "common/base/files.h"
#include "common/base/log.h"
#include "common/base/path.h"

typedef struct log_file {
    sl_file *file;
    sl_status status;
    sl_error error;
} log_file;

static log_file logs[2];

static void write_text(log_file *log, const char *text)
{
    if (log->file && log->status == SL_OK)
        log->status = sl_file_write(log->file, text, strlen(text), &log->error);
}

static void write_line(void *, const char *line)
{
    for (size_t i = 0; i < SL_COUNT(logs); i++) {
        write_text(&logs[i], line);
        write_text(&logs[i], "\n");
    }
}

sl_status log_file_open(const char *directory, sl_error *err)
{
    SL_TRY(sl_make_directories(directory, err));
    sl_path path;
    SL_TRY(sl_path_join(&path, directory, "train.log", err));
    for (int number = 2; sl_file_get_kind(path.text) != SL_ABSENT; number++) {
        SL_TRY(sl_path_format(&path, err, "train-%d.log", number));
        SL_TRY(sl_path_join(&path, directory, path.text, err));
    }
    sl_file *file;
    SL_TRY(sl_file_create(path.text, &file, err));
    sl_log("Logging to %s", path.text);
    logs[logs[0].file != nullptr].file = file;
    sl_log_set_listener(write_line, nullptr);
    return SL_OK;
}

void log_files_close(void)
{
    sl_log_set_listener(nullptr, nullptr);
    for (size_t i = 0; i < SL_COUNT(logs); i++) {
        sl_file_close(logs[i].file);
        if (logs[i].status != SL_OK)
            sl_log("Warning: the log file is incomplete: %s", logs[i].error.message);
    }
}
