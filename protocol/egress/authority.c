#include "protocol/egress/authority.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <sodium.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"

enum {
    SERIAL_BITS = 127,
    EARLY_DAYS = 30, /* for a clock that is set back, or a node whose own is behind */
    HOST_DAYS = 300,
    AUTHORITY_DAYS = 100 * 365, /* a session may sleep for any time */
};

struct egress_authority {
    X509 *certificate;
    EVP_PKEY *key;
    EVP_PKEY *host_key;
};

struct extension {
    int nid;
    const char *value;
};

struct certificate_plan {
    const char *name;
    EVP_PKEY *key;
    int days;
    const struct extension *extensions; /* ends with {0} */
    X509 *issuer;                       /* NULL for its own */
    EVP_PKEY *issuer_key;
};

static EVP_PKEY *make_key(void)
{
    return EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256");
}

static bool set_serial(X509 *certificate)
{
    BIGNUM *number = alloc_check(BN_new());
    bool is_set = BN_rand(number, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
                  BN_to_ASN1_INTEGER(number, X509_get_serialNumber(certificate));

    BN_free(number);
    return is_set;
}

static bool add_extensions(X509 *certificate, X509 *issuer, const struct extension *extensions)
{
    X509V3_CTX context = {0};
    bool is_well = true;

    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    for (; is_well && extensions->nid; extensions++) {
        X509_EXTENSION *made =
            X509V3_EXT_nconf_nid(NULL, &context, extensions->nid, extensions->value);

        is_well = made && X509_add_ext(certificate, made, -1);
        X509_EXTENSION_free(made);
    }
    return is_well;
}

static X509 *make_certificate(const struct certificate_plan *plan)
{
    X509 *made = alloc_check(X509_new());
    X509 *issuer = plan->issuer ?: made;

    if (X509_set_version(made, X509_VERSION_3) && set_serial(made) &&
        X509_NAME_add_entry_by_txt(X509_get_subject_name(made), "CN", MBSTRING_ASC,
                                   (const unsigned char *)plan->name, -1, -1, 0) &&
        X509_set_issuer_name(made, X509_get_subject_name(issuer)) &&
        X509_time_adj_ex(X509_getm_notBefore(made), -EARLY_DAYS, 0, NULL) &&
        X509_time_adj_ex(X509_getm_notAfter(made), plan->days, 0, NULL) &&
        X509_set_pubkey(made, plan->key) && add_extensions(made, issuer, plan->extensions) &&
        X509_sign(made, plan->issuer_key, EVP_sha256()) > 0)
        return made;
    X509_free(made);
    return NULL;
}

static bool take_text(BIO *memory, struct buffer *out)
{
    char *data = NULL;
    long len = BIO_get_mem_data(memory, &data);

    buffer_append(out, (struct bytes){data, (size_t)len});
    return BIO_reset(memory) > 0;
}

bool egress_authority_make(struct buffer *certificate, struct buffer *key, struct error *err)
{
    /* Python's strict checks want all of these. */
    static const struct extension extensions[] = {
        {NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
        {NID_key_usage, "critical,keyCertSign,cRLSign"},
        {NID_subject_key_identifier, "hash"},
        {0},
    };
    AUTO_FREE char *name = alloc_format("cellblock session %08x", randombytes_random());
    EVP_PKEY *own_key = make_key();
    struct certificate_plan plan = {name, own_key, AUTHORITY_DAYS, extensions, NULL, own_key};
    X509 *own = own_key ? make_certificate(&plan) : NULL;
    BIO *memory = alloc_check(BIO_new(BIO_s_mem()));
    bool is_made = own && PEM_write_bio_X509(memory, own) && take_text(memory, certificate) &&
                   PEM_write_bio_PrivateKey(memory, own_key, NULL, NULL, 0, NULL, NULL) &&
                   take_text(memory, key);

    BIO_free(memory);
    X509_free(own);
    EVP_PKEY_free(own_key);
    return is_made || error_set(err, ERROR_FAILED, "OpenSSL could not make an authority");
}

struct egress_authority *egress_authority_load(const char *certificate, const char *key,
                                               struct error *err)
{
    struct egress_authority *authority = alloc_zeroed(sizeof(*authority));
    BIO *certificate_text = alloc_check(BIO_new_mem_buf(certificate, -1));
    BIO *key_text = alloc_check(BIO_new_mem_buf(key, -1));

    authority->certificate = PEM_read_bio_X509(certificate_text, NULL, NULL, NULL);
    authority->key = PEM_read_bio_PrivateKey(key_text, NULL, NULL, NULL);
    authority->host_key = make_key();
    BIO_free(certificate_text);
    BIO_free(key_text);
    if (authority->certificate && authority->key && authority->host_key)
        return authority;
    egress_authority_free(authority);
    error_set(err, ERROR_FAILED, "OpenSSL could not load the session's authority");
    return NULL;
}

void egress_authority_free(struct egress_authority *authority)
{
    if (!authority)
        return;
    X509_free(authority->certificate);
    EVP_PKEY_free(authority->key);
    EVP_PKEY_free(authority->host_key);
    free(authority);
}

X509 *egress_authority_issue(const struct egress_authority *authority,
                             const struct egress_host *host)
{
    AUTO_FREE char *name = host->is_address
                               ? alloc_format("IP:%s", egress_address_format(&host->address).text)
                               : alloc_format("DNS:%s", host->text);
    const struct extension extensions[] = {
        {NID_basic_constraints, "critical,CA:FALSE"},
        {NID_key_usage, "critical,digitalSignature"},
        {NID_ext_key_usage, "serverAuth"},
        {NID_subject_alt_name, name},
        {NID_subject_key_identifier, "hash"},
        {NID_authority_key_identifier, "keyid:always"},
        {0},
    };

    return make_certificate(&(struct certificate_plan){"cellblock proxy", authority->host_key,
                                                       HOST_DAYS, extensions,
                                                       authority->certificate, authority->key});
}

EVP_PKEY *egress_authority_host_key(const struct egress_authority *authority)
{
    return authority->host_key;
}
