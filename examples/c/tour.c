/* Writes a store, reads it, loads batches from it, trains a net on it, and tests that.
 *
 *   cc tour.c $(pkg-config --cflags --libs shardline) -o tour
 *   ./tour examples/fashion-mnist/solver.prototxt out */
#include <locale.h>
#include <shardline.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 28, CLASSES = 2, RECORDS = 100 };

static sl_error err;

static void check_status(sl_status status)
{
    if (status == SL_OK)
        return;
    fprintf(stderr, "tour: %s\n", err.message);
    exit(1);
}

/* Images of one horizontal or vertical line each. */
static void write_store(const char *path)
{
    const char *names[CLASSES] = {"across", "down"};
    sl_writer_settings settings = {sizeof settings, .class_names = names, .class_count = CLASSES,
                                   .overwrite = true};
    sl_writer *writer;
    check_status(sl_writer_open(path, &settings, &writer, &err));
    for (int record = 0; record < RECORDS; record++) {
        uint8_t pixels[SIDE][SIDE] = {{0}};
        int label = record % CLASSES, position = record / CLASSES % SIDE;
        for (int i = 0; i < SIDE; i++)
            pixels[label ? i : position][label ? position : i] = 255;
        sl_new_example example = {sizeof example, .pixels = pixels[0], .height = SIDE,
                                  .width = SIDE,  .channels = 1,       .label = label};
        check_status(sl_writer_add(writer, &example, &err));
    }
    check_status(sl_writer_finish(writer, &err));
    sl_writer_close(writer);
}

static void read_store(const char *path)
{
    sl_store *store;
    sl_example *example;
    check_status(sl_store_open(path, &store, &err));
    check_status(sl_store_get(store, 1, &example, &err));
    printf("Record 1 is %d x %d and runs %s\n", example->width, example->height,
           sl_store_class_name(store, example->label));
    sl_example_release(example);
    sl_store_close(store);
}

static void load_batches(const char *path)
{
    sl_loader_settings settings = {sizeof settings,
                                   .data = path,
                                   .training = true,
                                   .shuffle = true,
                                   .batch_size = 32,
                                   .crop = 24,
                                   .transform = "scale: 0.00390625"};
    sl_loader *loader;
    check_status(sl_loader_create(&settings, &loader, &err));
    check_status(sl_loader_start_epoch(loader, 0, &err));
    printf("Batches:");
    sl_image_batch *batch;
    for (sl_status status; (status = sl_loader_take(loader, &batch, &err)) != SL_END;) {
        check_status(status);
        printf(" %d", batch->count);
        sl_image_batch_release(batch);
    }
    putchar('\n');
    sl_loader_close(loader);
}

static float *get_blob(sl_network *network, const char *name)
{
    size_t array;
    float *values;
    check_status(sl_network_find(network, name, -1, &array, &err));
    check_status(sl_network_data(network, array, &values, &err));
    return values;
}

static void train_net(const char *solver_path, const char *store, const char *out)
{
    sl_solver_settings settings = {
        sizeof settings, .solver = solver_path, .train_data = store, .test_data = store,
        .out = out,      .batch_size = 10,      .max_iter = 30};
    sl_solver *solver;
    check_status(sl_solver_create(&settings, &solver, &err));
    check_status(sl_solver_train(solver, SL_TO_MAX_ITER, &err));
    sl_network *test = sl_solver_test_network(solver, 0);
    if (test) {
        const float *accuracy = get_blob(test, "accuracy");
        check_status(sl_network_forward(test, NULL, &err));
        printf("Accuracy on one batch: %.2f\n", *accuracy);
    }
    printf("Weights: %s\n", sl_solver_saved_weights(solver));
    sl_solver_close(solver);
}

static void show_line(void *file, const char *line)
{
    fprintf(file, "log: %s\n", line);
}

static int show_progress(void *file, const char *task, uint64_t done, uint64_t total)
{
    fprintf(file, "%s: %d of %d\n", task, (int)done, (int)total);
    return 0;
}

int main(int argc, char **argv)
{
    char store[4096];
    if (argc != 3 || snprintf(store, sizeof store, "%s/store", argv[2]) >= (int)sizeof store) {
        fprintf(stderr, "Usage: tour SOLVER DIRECTORY\n");
        return 2;
    }
    setlocale(LC_ALL, "");
    sl_set_log_sink(show_line, stderr);
    sl_set_progress_callback(show_progress, stderr);
    printf("Shardline %s\n", sl_version());
    write_store(store);
    read_store(store);
    load_batches(store);
    train_net(argv[1], store, argv[2]);
    return 0;
}
