#include "hub/protocol.h"

#define METHOD(name, request, response)                                                            \
  { "/hansa.v1.Hub/" name, &wire__##request##__descriptor, &wire__##response##__descriptor }

const MethodInfo hub_methods[HUB_METHOD_COUNT] = {
    [HUB_ENROL] = METHOD("Enrol", enrolment, enrolled),
    [HUB_POLL] = METHOD("Poll", poll, polled),
    [HUB_ANSWER] = METHOD("Answer", hub_answer, empty),
    [HUB_RELAY] = METHOD("Relay", hub_call, hub_answer),
    [HUB_STATUS] = METHOD("Status", ask_status, members),
};

Wire__Version hub_version = {PROTOBUF_C_MESSAGE_INIT(&wire__version__descriptor),
                             HUB_PROTOCOL_VERSION, HANSA_VERSION};

/* It reads only the version, since the other fields may have changed their types. */
bool hub_check_version(Parcel request, Error *error) {
  Wire__AskStatus *start =
      wire_unpack(&wire__ask_status__descriptor, request.bytes, request.length, error);
  const Wire__Version *version = start != NULL ? start->version : NULL;
  bool ok = version != NULL && version->protocol == HUB_PROTOCOL_VERSION;
  if (start != NULL && !ok) {
    error_set_code(error, CODE_UNIMPLEMENTED,
                   "the hub has Hansa %s, with version %d of the protocol, and cannot work with "
                   "Hansa '%.40s', which has version %u",
                   HANSA_VERSION, HUB_PROTOCOL_VERSION, version != NULL ? version->release : "",
                   version != NULL ? version->protocol : 0);
    error_set_hint(error, "install one release at the hub and at every site");
  }
  wire_free(start);
  return ok;
}

void *hub_call(HubChannel hub, HubMethod method, const void *request, double seconds,
               Patience *patience, Reply *reply) {
  Error error = {0};
  Parcel body = {0};
  void *response = NULL;
  *reply = (Reply){0};
  if ((body.bytes = packer_pack(&(Packer){.error = &error}, request, &body.length)) != NULL) {
    hub.transport->call(hub.channel, hub_methods[method].path, body, seconds, patience, reply);
    if (reply->code == CODE_OK)
      response =
          wire_unpack(hub_methods[method].response, reply->body.bytes, reply->body.length, &error);
  }
  memory_free(reply->body.bytes);
  reply->body = (Parcel){0};
  if (error.status != HANSA_OK) reply_from_error(&error, reply);
  return response;
}
