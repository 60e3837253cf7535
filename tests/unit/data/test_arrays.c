#include <unistd.h>

#include "data/support.h"

TestSuite(arrays, .init = data_test_start, .fini = data_test_end);

static void write_folder(void) {
  write_npy("x.npy", "<f4", "4, 2", (float[]){1, 2, 3, 4, 5, 6, 7, 8}, 32);
  write_npy("y.npy", "<i8", "4,", (int64_t[]){0, 1, 1, 0}, 32);
  write_npy("client.npy", "<i4", "4,", (int32_t[]){10, 9, 10, 9}, 16);
  write_npy("test_x.npy", "<f8", "1, 2", (double[]){0.5, -1}, 16);
  write_npy("test_y.npy", "|u1", "1,", "\1", 1);
}

Test(arrays, npy_rows_are_grouped_by_client_id) {
  write_folder();
  const Dataset *data = load((DataOptions){.paths = NAMES(".")});
  cr_assert(data->client_count == 2 && data->class_count == 2 && data->test.count == 1);
  cr_assert_str_eq(data->client_ids[0], "9");
  RowRange range = data->train.ranges[0];
  cr_assert(range.count == 2 && class_at(&data->train, range.first) == 1);
  cr_assert_arr_eq(features_at(data, &data->train, range.first + 1), ((float[]){7, 8}), 8);
  cr_assert_arr_eq(features_at(data, &data->test, 0), ((float[]){0.5F, -1}), 8);
}

Test(arrays, faults_in_npy_files_are_named) {
  DataOptions options = {.paths = NAMES(".")};
  write_folder();
  write_npy("y.npy", "<i8", "3,", (int64_t[]){0, 1, 1}, 24);
  refuse(options, "one value for each of 4 rows");
  write_npy("y.npy", "<i8", "4,", (int64_t[]){0, 1, 1}, 24);
  refuse(options, "cut short");
  write_npy("y.npy", "|O", "4,", "", 0);
  refuse(options, "astype");
  write_npy("y.npy", "<f4", "4,", (float[]){0, 1, NAN, 0}, 16);
  refuse(options, "nan in row 2");
  write_folder();
  write_npy("test_x.npy", "<f8", "1, 1", (double[]){0.5}, 8);
  refuse(options, "those for training are float32[2]");
}

Test(arrays, idx_pixels_are_scaled_whether_gzipped_or_not) {
  static const uint8_t images[] = {0, 0, 8, 3, 0, 0, 0, 2, 0, 0, 0, 1, 0, 0, 0, 2, 0, 255, 51, 102};
  static const uint8_t labels[] = {0, 0, 8, 1, 0, 0, 0, 2, 1, 0};
  write_bytes("train-images-idx3-ubyte.gz", images, sizeof images);
  write_bytes("train-labels-idx1-ubyte", labels, sizeof labels);
  write_bytes("t10k-images-idx3-ubyte", images, sizeof images);
  write_bytes("t10k-labels-idx1-ubyte.gz", labels, sizeof labels);
  DataOptions options = {.paths = NAMES(".")};
  const Dataset *data = load(options);
  cr_assert_str_eq(shape_label(&data->example).text, "float32[1,2,1]");
  cr_assert_arr_eq(data->train.columns[STORED_FEATURES], ((float[]){0, 1, 0.2F, 0.4F}), 16);
  cr_assert(data->test.count == 2 && class_at(&data->test, 0) == 1);
  cr_assert(truncate("train-images-idx3-ubyte.gz", 20) == 0);
  refuse(options, "cut short");
}
