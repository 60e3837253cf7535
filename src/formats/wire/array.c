/* Tensors on the wire. The sixteen lists are reached through their descriptors. */
#include <assert.h>
#include <string.h>

#include "formats/wire/wire.h"
#include "kernels/elementwise.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "raw content is little-endian");

/* A tensor's data, read as `stored`, is cast to the list's `item`. */
typedef struct {
  unsigned field;
  DType stored, item;
} Listing;

static const Listing listings[DTYPE_LIMIT] = {
    [DTYPE_BOOL] = {3, DTYPE_BOOL, DTYPE_INT32},
    [DTYPE_INT8] = {4, DTYPE_INT8, DTYPE_INT32},
    [DTYPE_INT16] = {5, DTYPE_INT16, DTYPE_INT32},
    [DTYPE_INT32] = {6, DTYPE_INT32, DTYPE_INT32},
    [DTYPE_INT64] = {7, DTYPE_INT64, DTYPE_INT64},
    [DTYPE_UINT8] = {8, DTYPE_UINT8, DTYPE_INT32},
    [DTYPE_UINT16] = {9, DTYPE_UINT16, DTYPE_INT32},
    [DTYPE_UINT32] = {10, DTYPE_UINT32, DTYPE_UINT32},
    [DTYPE_UINT64] = {11, DTYPE_UINT64, DTYPE_UINT64},
    [DTYPE_FLOAT16] = {12, DTYPE_UINT16, DTYPE_INT32},
    [DTYPE_FLOAT32] = {13, DTYPE_FLOAT32, DTYPE_FLOAT32},
    [DTYPE_FLOAT64] = {14, DTYPE_FLOAT64, DTYPE_FLOAT64},
    [DTYPE_COMPLEX64] = {15, DTYPE_FLOAT32, DTYPE_FLOAT32},
    [DTYPE_COMPLEX128] = {16, DTYPE_FLOAT64, DTYPE_FLOAT64},
    [DTYPE_STRING] = {17, DTYPE_STRING, DTYPE_STRING},
    [DTYPE_BFLOAT16] = {19, DTYPE_UINT16, DTYPE_INT32},
};

typedef struct {
  size_t count;
  const void *items;
} Items;

static size_t item_count(const Shape *shape) {
  return shape_bytes(shape) / dtype_size(listings[shape->dtype].stored);
}

static const ProtobufCFieldDescriptor *list_field(DType dtype) {
  return protobuf_c_message_descriptor_get_field(&wire__array__descriptor, listings[dtype].field);
}

static Items listed_items(const Wire__Array *array, DType dtype) {
  Items items = {0};
  if (array->list_case != listings[dtype].field) return items;
  const ProtobufCMessage *list;
  memcpy(&list, (const char *)array + list_field(dtype)->offset, sizeof list);
  const ProtobufCFieldDescriptor *field = &list->descriptor->fields[0];
  memcpy(&items.count, (const char *)list + field->quantifier_offset, sizeof items.count);
  memcpy(&items.items, (const char *)list + field->offset, sizeof items.items);
  return items;
}

static Value *read_strings(const Shape *shape, Items list, Error *error) {
  const ProtobufCBinaryData *items = list.items;
  String *strings = memory_allocate(list.count, sizeof *strings, error);
  if (strings == NULL) return NULL;
  for (size_t i = 0; i < list.count; i++)
    strings[i] = (String){(const char *)items[i].data, items[i].len};
  Value *tensor = value_tensor_copy(shape, strings, error);
  memory_free(strings);
  return tensor;
}

/* For the dtypes that travel as int32 and are narrower. */
static bool items_fit(Items list, DType stored) {
  int32_t span = stored == DTYPE_BOOL ? 2 : 1 << 8 * dtype_size(stored);
  int32_t lowest = dtype_in(stored, DTYPES_SIGNED) ? -span / 2 : 0;
  const int32_t *items = list.items;
  for (size_t i = 0; i < list.count; i++)
    if (items[i] < lowest || items[i] >= lowest + span) return false;
  return true;
}

static Value *converted(const Shape *shape, Items list, DType from, Error *error) {
  Value *tensor = value_tensor(shape, error);
  if (tensor != NULL)
    cast_loop(from, listings[shape->dtype].stored)(list.count, tensor->data, &list.items, 0);
  return tensor;
}

static Value *read_list(const Shape *shape, Items list, Error *error) {
  const Listing *listing = &listings[shape->dtype];
  if (list.count != item_count(shape))
    return wire_refuse(error, "an array of %s has %zu items", shape_label(shape).text, list.count);
  if (shape->dtype == DTYPE_STRING) return read_strings(shape, list, error);
  if (listing->stored == listing->item || list.count == 0)
    return value_tensor_copy(shape, list.items, error);
  if (!items_fit(list, listing->stored))
    return wire_refuse(error, "an array of %s has an item out of range", shape_label(shape).text);
  return converted(shape, list, listing->item, error);
}

static Value *read_content(const Shape *shape, ProtobufCBinaryData content, Error *error) {
  if (shape->dtype == DTYPE_STRING || content.len != shape_bytes(shape))
    return wire_refuse(error, "an array of %s has %zu bytes of content", shape_label(shape).text,
                       content.len);
  if (shape->dtype == DTYPE_BOOL && content.len > 0)
    return converted(shape, (Items){content.len, content.data}, DTYPE_UINT8, error);
  return value_tensor_copy(shape, content.data, error);
}

bool wire_read_shape(int32_t dtype, const Wire__ArrayShape *sizes, Shape *shape, Error *error) {
  *shape = (Shape){.dtype = (DType)dtype};
  if (sizes != NULL) shape->rank = sizes->unknown_rank ? UNKNOWN : (int)sizes->n_dims;
  for (int axis = 0; axis < shape->rank && axis < MAX_RANK; axis++)
    shape->dims[axis] = sizes->dims[axis];
  if (!shape_check(shape, error)) return false;
  if (shape_is_known(shape)) return true;
  return wire_refuse(error, "an array has the open shape %s", shape_label(shape).text), false;
}

Value *wire_read_array(const Wire__Array *message, Error *error) {
  if (message == NULL) return wire_refuse(error, "an array is missing");
  Shape shape;
  if (!wire_read_shape(message->dtype, message->shape, &shape, error)) return NULL;
  return message->raw_case == WIRE__ARRAY__RAW_CONTENT
             ? read_content(&shape, message->content, error)
             : read_list(&shape, listed_items(message, shape.dtype), error);
}

static const void *write_items(Packer *packer, const Value *tensor, size_t count) {
  const Listing *listing = &listings[tensor->dtype];
  const void *data = tensor->data;
  if (tensor->dtype == DTYPE_STRING) {
    const String *strings = data;
    ProtobufCBinaryData *items = packer_allocate(packer, count, sizeof *items);
    for (size_t i = 0; items != NULL && i < count; i++)
      items[i] = (ProtobufCBinaryData){strings[i].length, (uint8_t *)strings[i].bytes};
    return items;
  }
  if (listing->stored == listing->item) return data;
  void *items = packer_allocate(packer, count, dtype_size(listing->item));
  if (items != NULL) cast_loop(listing->stored, listing->item)(count, items, &data, 0);
  return items;
}

static void write_list(Packer *packer, const Value *tensor, size_t count, Wire__Array *array) {
  const ProtobufCFieldDescriptor *arm = list_field(tensor->dtype);
  const void *items = write_items(packer, tensor, count);
  ProtobufCMessage *list = packer_message(packer, arm->descriptor);
  if (list == NULL) return;
  const ProtobufCFieldDescriptor *field = &list->descriptor->fields[0];
  memcpy((char *)list + field->quantifier_offset, &count, sizeof count);
  memcpy((char *)list + field->offset, &items, sizeof items);
  memcpy((char *)array + arm->offset, &list, sizeof list);
  array->list_case = arm->id;
}

Wire__Array *wire_write_array(Packer *packer, const Value *tensor, bool raw) {
  Wire__Array *array = new_message(packer, array);
  Wire__ArrayShape *sizes = new_message(packer, array_shape);
  if (sizes == NULL) return NULL;
  Shape shape = value_shape(tensor);
  sizes->n_dims = (size_t)tensor->rank;
  sizes->dims = (int64_t *)tensor->dims;
  array->dtype = (int32_t)tensor->dtype;
  array->shape = sizes;
  if (raw && tensor->rank > 0 && tensor->dtype != DTYPE_STRING) {
    array->raw_case = WIRE__ARRAY__RAW_CONTENT;
    array->content = (ProtobufCBinaryData){shape_bytes(&shape), tensor->data};
  } else {
    write_list(packer, tensor, item_count(&shape), array);
  }
  return array;
}
