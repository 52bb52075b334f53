/* Which services reach each other and the outside, and by which names. */
#include "bench/compose/reader.h"

#include "base/text.h"
#include "bench/run/template_parts.h"
#include "proto/confinement.h"

#include <string.h>

#define DEFAULT_NETWORK "default"

static void add_alias(const struct bf_section *section, const char *key, const char *alias,
                      struct bf_sidecar *out)
{
    if (alias != NULL && bf_compose_check_name(section, alias, bf_section_line(section, key)) &&
        !bf_same(alias, out->name) && !bf_strings_has(&out->aliases, alias))
        bf_strings_add(&out->aliases, alias);
}

static void read_aliases(const struct bf_section *membership, struct bf_sidecar *out)
{
    bf_compose_check_keys(membership, KEYS("aliases"));
    BF_STRINGS aliases = {0};
    if (bf_compose_items(membership, "aliases") != NULL)
        bf_section_texts(membership, "aliases", &aliases);
    for (size_t i = 0; i < aliases.count; i++)
        add_alias(membership, "aliases", aliases.items[i], out);
}

static void read_memberships(const struct bf_section *service, struct bf_sidecar *out)
{
    const struct bf_node *node = bf_compose_items(service, "networks");
    if (node != NULL && node->kind != BF_NODE_MAP)
        bf_section_texts(service, "networks", &out->networks);
    for (size_t i = 0; node != NULL && node->kind == BF_NODE_MAP && i < node->count; i++) {
        struct bf_section networks = bf_section_child(service, "networks");
        struct bf_section membership = bf_section_child(&networks, node->items[i].key);
        bf_strings_add(&out->networks, node->items[i].key);
        read_aliases(&membership, out);
    }
}

static void add_host(const struct bf_section *service, const struct bf_node *item,
                     struct bf_sidecar *out)
{
    const char *text = item->text != NULL ? item->text : "";
    size_t length = strcspn(text, strchr(text, '=') != NULL ? "=" : ":");
    BF_FREE char *name = item->key != NULL ? bf_strdup(item->key) : bf_strndup(text, length);
    if (item->key == NULL)
        text += length + (text[length] != '\0');
    text += *text == '[';
    BF_FREE char *address = bf_strndup(text, strcspn(text, "]"));
    if (bf_same(address, "host-gateway"))
        bf_section_fault(service, "extra_hosts",
                         "leads to the host, which a task may not reach; run that server as a "
                         "service, " BF_COMPOSE_LEAVE_OUT);
    else if (!bf_is_ip_address(address))
        bf_section_fault(service, "extra_hosts", "gives %.100s no IP address; write NAME=ADDRESS",
                         name);
    else if (bf_compose_check_name(service, name, item->line))
        bf_map_set(&out->extra_hosts, name, address);
}

static void read_extra_hosts(const struct bf_section *service, struct bf_sidecar *out)
{
    const struct bf_node *hosts = bf_compose_items(service, "extra_hosts");
    if (hosts != NULL && hosts->text != NULL)
        bf_section_fault(service, "extra_hosts", "must be a list of NAME=ADDRESS");
    for (size_t i = 0; hosts != NULL && i < hosts->count; i++)
        add_host(service, &hosts->items[i], out);
}

static void read_mode(const struct bf_section *service, const char *mode, struct bf_sidecar *out)
{
    if (bf_section_has(service, "networks")) {
        bf_section_fault(service, "network_mode", "and networks are both given; keep one");
    } else if (bf_same(mode, "none")) {
        /* No network of the file has a space in its name. */
        bf_strings_addf(&out->networks, "only %s", out->name);
        out->offline = true;
    } else if (bf_same(mode, "host") || bf_starts_with(mode, "container:")) {
        bf_section_fault(service, "network_mode",
                         "is %s, and a task may not use the host's network namespaces; remove it, "
                         "and reach services by their names",
                         mode);
    } else if (bf_starts_with(mode, "service:")) {
        bf_section_fault(
            service, "network_mode",
            "is %s, but each service's loopback has its own routes to the model and the network, "
            "and cannot be shared; remove it, and write the service's name in place of localhost",
            mode);
    } else if (!bf_same(mode, "bridge") && !bf_same(mode, DEFAULT_NETWORK)) {
        bf_section_fault(
            service, "network_mode",
            "cannot be \"%s\" in boxfleet; remove it, and reach services by their names", mode);
    }
}

static bool is_internal(const struct bf_compose_reader *reader, const char *name)
{
    BF_PROBLEMS told_already = {0};
    const struct bf_section network = {
        .map = bf_node_get(bf_node_get(reader->root.map, "networks"), name),
        .problems = &told_already};
    return bf_section_flag(&network, "internal", false);
}

void bf_compose_read_networks(const struct bf_compose_reader *reader,
                              const struct bf_section *service, struct bf_sidecar *out)
{
    add_alias(service, "hostname", bf_section_text(service, "hostname"), out);
    add_alias(service, "container_name", bf_section_text(service, "container_name"), out);
    read_extra_hosts(service, out);
    const char *mode = bf_section_text(service, "network_mode");
    if (mode != NULL) {
        read_mode(service, mode, out);
        return;
    }
    read_memberships(service, out);
    out->offline = out->networks.count > 0 || is_internal(reader, DEFAULT_NETWORK);
    for (size_t i = 0; i < out->networks.count; i++) {
        const char *name = out->networks.items[i];
        out->offline &= is_internal(reader, name);
        if (!bf_same(name, DEFAULT_NETWORK) &&
            bf_compose_entry(bf_node_get(reader->root.map, "networks"), name) == NULL)
            bf_section_fault(service, "networks",
                             "names %s, which is not declared; add it to the top-level networks",
                             name);
    }
}

void bf_compose_check_networks(const struct bf_section *root)
{
    struct bf_section networks = bf_section_child(root, "networks");
    const struct bf_node *map = networks.map != NULL ? bf_compose_items(root, "networks") : NULL;
    for (size_t i = 0; map != NULL && i < map->count; i++) {
        (void)bf_compose_check_name(root, map->items[i].key, map->items[i].line);
        struct bf_section network = bf_section_child(&networks, map->items[i].key);
        bf_compose_check_keys(
            &network, KEYS("name", "labels", "driver", "internal", "attachable", "external"));
        (void)bf_section_choice(&network, "driver", KEYS("bridge"), 0);
        (void)bf_section_flag(&network, "internal", false);
        if (bf_section_flag(&network, "external", false))
            bf_section_fault(&network, "external",
                             "joins a network of the host, which a task may not use; remove it");
    }
}
