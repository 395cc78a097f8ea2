#include "gateway/http/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <string.h>

/* OpenSSL would otherwise prompt on the terminal. */
static int refuse_passphrase(char *passphrase, int size, int encrypting, void *was_asked)
{
    (void)passphrase, (void)size, (void)encrypting;
    *(bool *)was_asked = true;
    return -1;
}

/* The first error in OpenSSL's queue is the cause; the rest are the layers that it passed. */
static const char *take_cause(void)
{
    unsigned long code = ERR_get_error();
    const char *cause = ERR_reason_error_string(code);

    ERR_clear_error();
    if (ERR_SYSTEM_ERROR(code))
        return strerror(ERR_GET_REASON(code));
    if (ERR_GET_LIB(code) == ERR_LIB_X509 && ERR_GET_REASON(code) == X509_R_KEY_VALUES_MISMATCH)
        return "it does not match the certificate";
    if (ERR_GET_LIB(code) == ERR_LIB_PEM || ERR_GET_LIB(code) == ERR_LIB_OSSL_DECODER || !cause)
        return "the file holds none in PEM form";
    return cause;
}

static bool load_identity(SSL_CTX *context, const char *cert_path, const char *key_path,
                          struct error *err)
{
    bool encrypted = false;

    if (SSL_CTX_use_certificate_chain_file(context, cert_path) != 1)
        return error_set(err, ERROR_INVALID, "load TLS certificate %s: %s", cert_path,
                         take_cause());

    SSL_CTX_set_default_passwd_cb(context, refuse_passphrase);
    SSL_CTX_set_default_passwd_cb_userdata(context, &encrypted);
    int loaded = SSL_CTX_use_PrivateKey_file(context, key_path, SSL_FILETYPE_PEM);
    SSL_CTX_set_default_passwd_cb_userdata(context, NULL);

    if (loaded == 1 && SSL_CTX_check_private_key(context) == 1)
        return true;

    const char *cause = take_cause();

    if (encrypted)
        cause = "it needs a passphrase";
    else if (loaded == 1)
        cause = "it does not match the certificate";
    return error_set(err, ERROR_INVALID, "load TLS key %s: %s", key_path, cause);
}

SSL_CTX *tls_context_new(const char *cert_path, const char *key_path, struct error *err)
{
    if (!cert_path || !key_path) {
        error_set(err, ERROR_INVALID, "TLS needs both a certificate and a key");
        return NULL;
    }

    SSL_CTX *context = SSL_CTX_new(TLS_server_method());

    if (!context) {
        error_set(err, ERROR_FAILED, "set up TLS: %s", take_cause());
        return NULL;
    }
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    /* Requests and frames carry their own lengths, so a cut is noticed without TLS's help. */
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_mode(context, SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER | SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    if (!load_identity(context, cert_path, key_path, err)) {
        SSL_CTX_free(context);
        return NULL;
    }
    return context;
}
