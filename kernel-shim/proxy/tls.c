#include "kernel-shim/proxy/tls.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <stdlib.h>

#include "host/roots.h"
#include "protocol/base/alloc.h"
#include "protocol/egress/authority.h"

static const unsigned char protocols[] = "\x08http/1.1";

struct proxy_tls {
    struct egress_authority *authority;
    SSL_CTX *server;
    SSL_CTX *client;
};

static int choose_protocol(SSL *connection, const unsigned char **chosen, unsigned char *chosen_len,
                           const unsigned char *offered, unsigned offered_len, void *context)
{
    return SSL_select_next_proto((unsigned char **)chosen, chosen_len, protocols,
                                 sizeof(protocols) - 1, offered,
                                 offered_len) == OPENSSL_NPN_NEGOTIATED
               ? SSL_TLSEXT_ERR_OK
               : SSL_TLSEXT_ERR_NOACK;
}

/* Many servers close without a TLS alert. HTTP's own framing shows whether a body was cut. */
static SSL_CTX *make_context(const SSL_METHOD *method)
{
    SSL_CTX *context = alloc_check(SSL_CTX_new(method));

    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_options(context,
                        SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                  SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    return context;
}

static bool load_roots(SSL_CTX *client, const char *ca_file, struct error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(root_bundles); i++) {
        if (SSL_CTX_load_verify_file(client, root_bundles[i]))
            break;
    }
    return !ca_file || SSL_CTX_load_verify_file(client, ca_file) ||
           error_set(err, ERROR_FAILED, "read certificates from %s", ca_file);
}

struct proxy_tls *proxy_tls_new(const char *certificate, const char *key, const char *ca_file,
                                struct error *err)
{
    struct proxy_tls *tls = alloc_zeroed(sizeof(*tls));

    tls->server = make_context(TLS_server_method());
    tls->client = make_context(TLS_client_method());
    SSL_CTX_set_alpn_select_cb(tls->server, choose_protocol, NULL);
    SSL_CTX_set_alpn_protos(tls->client, protocols, sizeof(protocols) - 1);
    SSL_CTX_set_verify(tls->client, SSL_VERIFY_PEER, NULL);
    if (load_roots(tls->client, ca_file, err))
        tls->authority = egress_authority_load(certificate, key, err);
    ERR_clear_error();
    if (tls->authority)
        return tls;
    SSL_CTX_free(tls->server);
    SSL_CTX_free(tls->client);
    free(tls);
    return NULL;
}

SSL *proxy_tls_serve(const struct proxy_tls *tls, const struct egress_host *host)
{
    X509 *certificate = egress_authority_issue(tls->authority, host);
    SSL *connection = alloc_check(SSL_new(tls->server));

    SSL_set_accept_state(connection);
    if (!certificate || !SSL_use_certificate(connection, certificate) ||
        !SSL_use_PrivateKey(connection, egress_authority_host_key(tls->authority)))
        SSL_free(TAKE(connection));
    X509_free(certificate);
    return connection;
}

SSL *proxy_tls_connect(const struct proxy_tls *tls, const struct egress_host *host)
{
    SSL *connection = alloc_check(SSL_new(tls->client));
    X509_VERIFY_PARAM *checks = SSL_get0_param(connection);

    SSL_set_connect_state(connection);
    X509_VERIFY_PARAM_set_hostflags(checks, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    if (host->is_address
            ? X509_VERIFY_PARAM_set1_ip_asc(checks, egress_address_format(&host->address).text)
            : X509_VERIFY_PARAM_set1_host(checks, host->text, 0) &&
                  SSL_set_tlsext_host_name(connection, host->text))
        return connection;
    SSL_free(connection);
    return NULL;
}
