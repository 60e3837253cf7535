/* `hansa invite` writes the files with which sites join a hub. */
#include "base/file.h"
#include "commands/command.h"
#include "data/cells/spellings.h"
#include "hub/registry.h"

typedef struct {
  const char *folder;
  Names names;
  double days;
} InviteRequest;

static const Option invite_options_list[] = {
    {TEXT("folder", "DIR", NULL), REQUIRED, FIELD(InviteRequest, folder), WRITES(A_HUB_FOLDER),
     ARGUMENT("the hub's folder")},
    {TEXTS("name", "NAME"), REQUIRED, FIELD(InviteRequest, names),
     ARGUMENT("the sites' names; each gets DIR/invitations/NAME.json")},
    {KIND(NUMBER, "days", "X", "7"), .most = 365, FIELD(InviteRequest, days),
     HELP("Invitations", "how long each can be used")},
};
static const OptionGroup invite_options = {invite_options_list, COUNT_OF(invite_options_list)};

static const RequestPart request_parts[] = {{&invite_options, 0}, {0}};

static bool hand_out(Job *job, const Registry *registry, json_object *invitation, Error *error) {
  const char *name = json_member_text(invitation, "site"),
             *expiry = json_member_text(invitation, "expires");
  Label leaf;
  snprintf(leaf.text, sizeof leaf.text, "%s.json", name);
  Path folder = file_path(registry->folder, "invitations"),
       path = file_path(folder.text, leaf.text);
  json_object *result = json_object_new_object();
  Text text = {0};
  text_add(&text, "%s", path.text);
  bool ok = file_make_private_folders(folder.text, error) &&
            json_write_secret(path.text, invitation, error) &&
            json_attach_text(result, "site", name, error) &&
            json_attach_text(result, "invitation", path.text, error) &&
            json_attach_text(result, "expires", expiry, error) &&
            job_result(job, &text, result, error);
  if (ok && json_object_object_get_ex(registry->sites, name, NULL))
    job_say(job, HANSA_EVENT_WARNING,
            "'%s' has joined already; whoever uses this invitation takes its place", name);
  json_object_put(result);
  memory_free(text.items);
  return ok;
}

static bool invite_all(Job *job, const InviteRequest *request, Registry *registry,
                       json_object *invitations, Error *error) {
  for (size_t i = 0; i < request->names.count; i++) {
    const char *name = request->names.items[i];
    if (names_hold((Names){request->names.items, i}, name))
      return fail(error, HANSA_USAGE_ERROR, "'%s' is named twice", name);
    json_object *invitation = registry_invite(registry, name, request->days, error);
    if (invitation == NULL || json_attach(invitations, NULL, invitation, error) == NULL)
      return false;
  }
  if (!registry_save(registry, error)) return false;
  for (size_t i = 0; i < json_count(invitations); i++)
    if (!hand_out(job, registry, json_item(invitations, i), error)) return false;
  job_say(
      job, HANSA_EVENT_NOTE,
      "Send each file to that site's owner alone, as you would a password. It works once, until "
      "%s, and has the site dial %s. The owner runs:\n"
      "  hansa serve --data FILE --join NAME.json --state DIR",
      json_member_text(json_item(invitations, 0), "expires"),
      json_member_text(registry->root, "address"));
  return true;
}

static bool run_invite(Job *job, const Flags *flags, Error *error) {
  InviteRequest request = {0};
  flags_parse(flags, &request);
  Registry registry = {0};
  json_object *invitations = json_object_new_array();
  bool ok = registry_open(&registry, request.folder, REGISTRY_CHANGE, error) &&
            invite_all(job, &request, &registry, invitations, error);
  json_object_put(invitations);
  registry_close(&registry);
  return ok;
}

const Command invite_command = {{"invite", "Write the invitations with which sites join a hub",
                                 "hansa invite hub north south east west", COMMON("days")},
                                request_parts,
                                run_invite};
