/* Pooling. Threads share it by images. */
#include "kernels/window.h"

#include "base/threads/sharing.h"
#include "kernels/variant.h"

/* Each tensor is like the images or, if its flag is set, like their windows. */
typedef struct {
  const Window *window;
  PoolKernel *kernel;
  struct {
    const void *data;
    bool is_pooled;
  } out, images, values;
} Pooling;

static void pool_images(const void *state, size_t first, size_t end, void *scratch) {
  (void)scratch;
  const Pooling *job = state;
  Window window = *job->window;
  size_t pixel_bytes = window.channels * dtype_size(window.dtype);
  size_t skipped[] = {first * window_volume(window.image) * pixel_bytes,
                      first * window_volume(window.out) * pixel_bytes};
  window.batch = end - first;
  job->kernel(&window, (char *)job->out.data + skipped[job->out.is_pooled],
              (const char *)job->images.data + skipped[job->images.is_pooled],
              (const char *)job->values.data + skipped[job->values.is_pooled]);
}

static void pool(Pooling job) {
  const Window *window = job.window;
  size_t elements = window->batch * window_volume(window->image) * window->channels;
  if (elements > 0)
    share_work((Work){pool_images, &job, window->batch, .cost = elements / 2}, NULL);
}

void max_pool_run(const Window *window, void *out, const void *images) {
  pool((Pooling){
      window, variant_for(window->dtype)->max_pool, {out, true}, {images, false}, {images, false}});
}

void max_pool_scatter(const Window *window, void *out, const void *images, const void *cotangent) {
  pool((Pooling){window,
                 variant_for(window->dtype)->max_pool_scatter,
                 {out, false},
                 {images, false},
                 {cotangent, true}});
}

void max_pool_gather(const Window *window, void *out, const void *images, const void *values) {
  pool((Pooling){window,
                 variant_for(window->dtype)->max_pool_gather,
                 {out, true},
                 {images, false},
                 {values, false}});
}

void average_pool_run(const Window *window, void *out, const void *images) {
  pool((Pooling){window,
                 variant_for(window->dtype)->average_pool,
                 {out, true},
                 {images, false},
                 {images, false}});
}

void average_pool_gradient(const Window *window, void *out, const void *cotangent) {
  pool((Pooling){window,
                 variant_for(window->dtype)->average_pool_gradient,
                 {out, false},
                 {out, false},
                 {cotangent, true}});
}
