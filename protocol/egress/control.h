#pragma once

#include <sys/types.h>

#include "protocol/egress/policy.h"

/* The contract between the gateway and cellblock-proxy, a session's only way out of its jail.
 *
 * The gateway holds a TCP socket that listens on the jail's loopback, and starts the proxy when it
 * turns readable: no arguments, an empty environment, a packet socket (packet.h) on
 * EGRESS_CONTROL_FD and the listener, which the proxy makes non-blocking, on EGRESS_LISTENER_FD.
 * The gateway sends egress_start_packet, then egress_update_packet for each change of policy, and
 * reads events with egress_event_read. It may add these to the first packet:
 *
 *   upstream                   see upstream.h
 *   secrets, profile_secrets   see secrets.h. Where both set one header, the profile's has it
 *   authority, authority_key   with any secrets; see authority.h
 *   ca_file                    roots to trust for the secrets' hosts, beside the system's
 *
 * The proxy ends in one of three ways:
 * - After `idle_ms` without a connection it exits 0. Watch the listener again, where a client may
 *   already wait. An update that was not acknowledged holds trivially, as no connection is left.
 * - When the gateway's socket closes it closes the listener, and exits 0 once its connections end.
 *   Nothing can revoke those any longer; kill the proxy to cut them.
 * - When it cannot start, or a packet is bad, it sends EGRESS_EVENT_FATAL and exits 1. The client
 *   that woke it may still wait, so do not start another at once. If the event cannot be sent,
 *   the reason goes to standard error.
 * Once it has begun to exit, a send fails with EPIPE; its last events can still be read.
 *
 * It serves CONNECT, and one http:// request per connection. A name is resolved only if a rule
 * allows it, once per connection, without search domains; only addresses that the policy admits
 * are tried. It answers 403 for a refusal, 400, 408 or 431 for a bad request, and 502 or 504 when
 * the name or the origin fails, with the cause in both the reason phrase and the body. Heads
 * with bare line feeds or folded lines are refused from either side, and Upgrade needs a tunnel.
 *
 * What it does not promise:
 * - It looks inside no tunnel but those to the hosts of secrets. In another, a client may name
 *   another site in TLS or in HTTP, and so reach whatever else the allowed address serves (domain
 *   fronting, shared hosting).
 * - An allowed host can be sent anything, and may pass it on. Amounts and rates are not limited.
 * - Under a wildcard rule the client chooses the name, so look-ups carry data to the name servers
 *   of that zone.
 * - It knows this host's addresses as they were when it started. It cannot tell that a public
 *   address leads inside: through NAT, a NAT64 prefix of the site's own, or a LAN with public
 *   addresses.
 * - Names come from /etc/hosts and from DNS, unauthenticated. It does not use NSS. */

#define EGRESS_PROXY_URL "http://127.0.0.1:3128"

enum {
    EGRESS_PROXY_PORT = 3128,
    EGRESS_CONTROL_FD = 3,
    EGRESS_LISTENER_FD = 4,
};

enum {
    EGRESS_MAX_CONNECTIONS = 256,      /* more wait in the listener's backlog */
    EGRESS_MAX_HEAD_BYTES = 32 * 1024, /* of a plain request or response */
    EGRESS_MAX_HEAD_FIELDS = 128,
    EGRESS_MAX_NAMESERVERS = 8,

    /* A connection that carries nothing for this long is closed. */
    EGRESS_QUIET_MS = 60 * 60 * 1000,
    EGRESS_HALF_CLOSED_QUIET_MS = 5 * 60 * 1000,

    /* Each verdict has its own allowance, so that traffic cannot crowd refusals out of the log. */
    EGRESS_REPORT_PERIOD_MS = 10 * 1000,
    EGRESS_REPORTS_PER_PERIOD = 50,

    EGRESS_DEFAULT_IDLE_MS = 30 * 1000,
    EGRESS_DEFAULT_HEAD_MS = 10 * 1000,
    EGRESS_DEFAULT_CONNECT_MS = 20 * 1000,
};

/* Starts as {0}. */
struct egress_nameservers {
    struct egress_target items[EGRESS_MAX_NAMESERVERS];
    size_t count;
};

/* Appends the array at `key`, if there is one: "192.0.2.1", "192.0.2.1:5353", "[2001:db8::1]:53".
 */
bool egress_nameservers_read(const json_t *object, const char *key,
                             struct egress_nameservers *nameservers, struct error *err);

/* What is fixed for one proxy's life. It owns no memory. A time of 0 means the default. */
struct egress_settings {
    uid_t host_id;                         /* as in struct jail_plan */
    struct egress_nameservers nameservers; /* with none, those of /etc/resolv.conf */
    int64_t idle_ms;
    int64_t head_ms;    /* for a client to send its request's head */
    int64_t connect_ms; /* for the look-up and every attempt to connect, together */
};

/* Each returns a new packet, which always fits PACKET_MAX_BYTES. EGRESS_EVENT_APPLIED gives
 * `serial` back: count up from one packet to the next, from 0 or more. */
json_t *egress_start_packet(const struct egress_settings *settings,
                            const struct egress_policy *policy, int64_t serial);
json_t *egress_update_packet(const struct egress_policy *policy, int64_t serial);

/* For the proxy. Either packet holds an update; `policy` starts empty and is the caller's to clear
 * even on failure. */
bool egress_settings_read(const json_t *packet, struct egress_settings *settings,
                          struct error *err);
bool egress_update_read(const json_t *packet, struct egress_policy *policy, int64_t *serial,
                        struct error *err);

enum egress_event_kind {
    /* The policy `serial` is in force, and the connections that it refuses are closed. Every
     * policy gets one, the first included. If the gateway's socket is full it waits, and a later
     * one may replace it: take it to acknowledge every serial up to its own. */
    EGRESS_EVENT_APPLIED,

    /* One for each request, and a second, refusing, if a later policy closes its connection.
     * One to a secret's host has another for each secret that it sends, and one if it fails. */
    EGRESS_EVENT_DECISION,

    /* `count` decisions were past the allowance, or found the gateway's socket full. It comes at
     * the end of the period, and before an idle exit. */
    EGRESS_EVENT_OMITTED,

    /* The proxy is about to exit 1, for `reason`. */
    EGRESS_EVENT_FATAL,
};

enum egress_verdict {
    EGRESS_ALLOWED, /* and connected */
    EGRESS_REFUSED, /* by the policy, or as malformed */
    EGRESS_FAILED,  /* allowed, but the look-up or the connection failed */
    EGRESS_VERDICT_COUNT,
};

/* "allowed", "refused" or "failed". */
const char *egress_verdict_name(enum egress_verdict verdict);

/* Strings are borrowed. They may be NULL when sending, and are "" when read as absent. */
struct egress_event {
    enum egress_event_kind kind;
    int64_t serial;
    int64_t count;
    enum egress_verdict verdict;
    const char *host;    /* as in struct egress_host; "" and port 0 if none could be parsed */
    uint16_t port;       /* of `host` */
    const char *address; /* the one connected to, refused or failed, if it came to that */
    const char *reason;  /* what the client was told; if allowed, "" or the secret sent */
};

json_t *egress_event_packet(const struct egress_event *event);

/* The proxy reads from a jail, so distrust it: this checks types, ranges and that no string
 * exceeds 1 KiB, but the rate of events is only as good as the proxy. Strings are UTF-8 and live as
 * long as `packet`. */
bool egress_event_read(const json_t *packet, struct egress_event *event, struct error *err);
