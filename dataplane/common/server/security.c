// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/server/security.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/net/host_port.h"
#include "common/net/password_file.h"

#include <errno.h>
#include <limits.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

// Where memcached looks for the passwords of -S.
#define PWDB_VARIABLE "MEMCACHED_SASL_PWDB"

enum file {
	FILE_CHAIN,
	FILE_KEY,
	FILE_CA,
	FILE_PASSWORDS,
	FILE_COUNT,
};

// Of a user and a password. Digests all have one length, so comparing them reveals no other.
struct digest {
	unsigned char bytes[SHA256_DIGEST_LENGTH];
};

struct security {
	// These do not change.
	const struct serving_settings *serving;
	char *paths[FILE_COUNT]; // absolute, since a daemon leaves its directory; NULL if not given

	pthread_mutex_t lock;
	SSL_CTX *context; // NULL without -Z
	struct buffer digests;

	// Writer: the thread that has read the files.
	_Atomic uint64_t refreshed_ms; // on the steady clock
	_Atomic uint64_t expiry_s; // of the certificate, as a Unix time
	_Atomic bool certificates_failed, passwords_failed;
};

// By the numbers of --ssl-verify-mode and --ssl-min-version.
static const int verify_modes[] = {
	SSL_VERIFY_NONE,
	SSL_VERIFY_PEER,
	SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT,
	SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT | SSL_VERIFY_CLIENT_ONCE,
};
static const int versions[] = {TLS1_VERSION, TLS1_1_VERSION, TLS1_2_VERSION, TLS1_3_VERSION};

static int tune_context(SSL_CTX *context, const struct security_settings *settings,
			struct error *error) {
	SSL_CTX_set_min_proto_version(context, versions[settings->min_version]);
	if (!settings->session_cache) {
		SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
		SSL_CTX_set_options(context, SSL_OP_NO_TICKET);
		SSL_CTX_set_num_tickets(context, 0);
	}
	if (settings->ciphers == NULL || SSL_CTX_set_cipher_list(context, settings->ciphers))
		return 0;
	ERR_clear_error();
	return error_set(error, -EINVAL,
			 "--ssl-ciphers '%.200s' names no cipher of TLS 1.2; see `openssl ciphers`",
			 settings->ciphers);
}

static uint64_t expiry_s_of(SSL_CTX *context) {
	struct tm date = {0};
	ASN1_TIME_to_tm(X509_get0_notAfter(SSL_CTX_get0_certificate(context)), &date);
	time_t expiry_s = timegm(&date);
	return (uint64_t)MAX(expiry_s, 0);
}

// A new context has no sessions, so none outlives the CA that admitted it.
static int load_certificates(struct security *security, struct error *error) {
	char *const *paths = security->paths;
	struct tls_files files = {paths[FILE_CHAIN], paths[FILE_KEY], paths[FILE_CA]};
	SSL_CTX *fresh = NULL;
	int status = tls_context_open(&fresh, true, &files, error);
	if (status == 0)
		status = tune_context(fresh, &security->serving->security, error);
	security->certificates_failed = status < 0;
	if (status < 0) {
		tls_context_close(fresh);
		return status;
	}
	pthread_mutex_lock(&security->lock);
	SSL_CTX *old = security->context;
	security->context = fresh;
	security->expiry_s = expiry_s_of(fresh);
	security->refreshed_ms = clock_steady_ms();
	pthread_mutex_unlock(&security->lock);
	tls_context_close(old);
	return 0;
}

// No entry of a file has a NUL, so one between the two keeps every pair apart.
static bool digest_of(struct span user, struct span password, struct digest *digest) {
	EVP_MD_CTX *state = EVP_MD_CTX_new();
	bool is_made = state != NULL && EVP_DigestInit_ex(state, EVP_sha256(), NULL) &&
		       EVP_DigestUpdate(state, user.data, user.length) &&
		       EVP_DigestUpdate(state, "", 1) &&
		       EVP_DigestUpdate(state, password.data, password.length) &&
		       EVP_DigestFinal_ex(state, digest->bytes, NULL);
	EVP_MD_CTX_free(state);
	return is_made;
}

static void add_digest(struct buffer *digests, struct span user, struct span password) {
	struct digest digest;
	if (digest_of(user, password, &digest))
		buffer_append(digests, (struct span){(const char *)&digest, sizeof(digest)});
	else
		digests->overflowed = true;
}

// memcached's SASL adds "@" and the host's name to a user, so its files have that and its clients
// do not.
static void add_entry(void *digests, struct span user, struct span password) {
	char host[HOST_NAME_MAX + 1] = "";
	gethostname(host, sizeof(host) - 1);
	add_digest(digests, user, password);
	struct span realm = user;
	struct span name = span_take_until(&realm, SPAN("@"));
	if (realm.length > 0 && span_equal(realm, span_of(host)))
		add_digest(digests, name, password);
}

static int load_passwords(struct security *security, struct error *error) {
	struct buffer digests = buffer_growing(SIZE_MAX);
	int status =
		password_file_read(security->paths[FILE_PASSWORDS], add_entry, &digests, error);
	if (status == 0 && digests.overflowed)
		status = error_set(error, -ENOMEM, "out of memory");
	security->passwords_failed = status < 0;
	if (status == 0) {
		pthread_mutex_lock(&security->lock);
		struct buffer old = security->digests;
		security->digests = digests;
		pthread_mutex_unlock(&security->lock);
		digests = old;
	}
	buffer_free(&digests);
	return status;
}

// Symbolic links stay in the path, so that a reload follows one that has been replaced.
static int locate(char **absolute, const char *path, struct error *error) {
	char directory[PATH_MAX] = "";
	if (path == NULL)
		return 0;
	if ((path[0] == '/' || getcwd(directory, sizeof(directory)) != NULL) &&
	    asprintf(absolute, "%s%s%s", directory, path[0] != '/' ? "/" : "", path) >= 0)
		return 0;
	*absolute = NULL;
	return error_set(error, -errno, "cannot find %s: %m; give its whole path", path);
}

static int load_all(struct security *security, struct error *error) {
	const struct security_settings *settings = &security->serving->security;
	const char *passwords = settings->auth_file == NULL && settings->sasl
					? getenv(PWDB_VARIABLE)
					: settings->auth_file;
	if (settings->sasl && passwords == NULL)
		return error_set(
			error, -EINVAL,
			"-S needs a file with lines of USER:PASSWORD, and reads no sasldb; "
			"name one with --auth-file or $" PWDB_VARIABLE);
	const char *given[FILE_COUNT] = {settings->chain_cert, settings->key, settings->ca_cert,
					 passwords};
	int status = 0;
	for (size_t i = 0; i < FILE_COUNT && status == 0; i++)
		status = locate(&security->paths[i], given[i], error);
	if (status == 0 && settings->tls)
		status = load_certificates(security, error);
	return status == 0 && passwords != NULL ? load_passwords(security, error) : status;
}

int security_open(struct security **opened, const struct serving_settings *settings,
		  struct error *error) {
	*opened = NULL;
	if (!security_is_on(&settings->security))
		return 0;
	struct security *security = malloc(sizeof(*security));
	if (security == NULL)
		return error_set(error, -ENOMEM, "out of memory");
	*security = (struct security){settings, .lock = PTHREAD_MUTEX_INITIALIZER};
	int status = load_all(security, error);
	if (status == 0)
		*opened = security;
	else
		security_close(security);
	return status;
}

void security_close(struct security *security) {
	if (security == NULL)
		return;
	for (size_t i = 0; i < FILE_COUNT; i++)
		free(security->paths[i]);
	tls_context_close(security->context);
	buffer_free(&security->digests);
	free(security);
}

int security_check(const struct serving_settings *settings, struct error *error) {
	struct security *security;
	int status = security_open(&security, settings, error);
	security_close(security);
	return status;
}

static bool serves_metrics_to_others(const struct serving_settings *serving) {
	union socket_address address;
	if (serving->metrics == NULL || !socket_address_parse(&address, serving->metrics))
		return false;
	return address.any.sa_family == AF_INET
		       ? ntohl(address.ipv4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT != IN_LOOPBACKNET
		       : !IN6_IS_ADDR_LOOPBACK(&address.ipv6.sin6_addr);
}

void security_announce(const struct security *security) {
	if (security == NULL)
		return;
	const struct serving_settings *serving = security->serving;
	for (size_t i = 0; i < FILE_COUNT; i++)
		if (security->paths[i] != NULL && access(security->paths[i], R_OK) < 0)
			log_warning("a reload will not be able to read %s: %m; let --user read it",
				    security->paths[i]);
	if (serving->security.tls && security->expiry_s <= clock_wall_ms() / 1000)
		log_warning("the certificate %s has expired", security->paths[FILE_CHAIN]);
	if (serving->security.tls && serving->unix_path != NULL)
		log_warning("-Z has no effect on a Unix socket, which has its permissions instead");
	if (serves_metrics_to_others(serving))
		log_warning("--metrics has no TLS and no password; limit who can reach %s",
			    serving->metrics);
}

static void log_outcome(int status, const char *what, const struct error *error) {
	if (status < 0)
		log_error("%s; the old %s stay in force", error->text, what);
	else
		log_info("read the %s again", what);
}

void security_reload(struct security *security) {
	struct error error;
	if (security != NULL && security->serving->security.tls)
		log_outcome(load_certificates(security, &error), "certificates", &error);
	if (security != NULL && security->paths[FILE_PASSWORDS] != NULL)
		log_outcome(load_passwords(security, &error), "passwords", &error);
}

void security_answer_refresh(struct security *security, struct buffer *output) {
	struct error error = {"TLS is not enabled"};
	int status = -ENOTSUP;
	if (security != NULL && security->serving->security.tls) {
		static struct log_limit limit;
		status = load_certificates(security, &error);
		if (log_limit_allows(&limit))
			log_outcome(status, "certificates", &error);
	}
	buffer_append(output, status < 0 ? SPAN("SERVER_ERROR ") : SPAN("OK"));
	if (status < 0)
		buffer_append_escaped(output, span_of(error.text));
	buffer_append(output, SPAN("\r\n"));
}

bool security_reload_failed(const struct security *security) {
	return security != NULL && (security->certificates_failed || security->passwords_failed);
}

struct tls *security_accept(struct security *security, int socket, enum listen_tls choice) {
	uint64_t mode = choice == LISTEN_BTLS   ? VERIFY_NONE
			: choice == LISTEN_MTLS ? VERIFY_REQUIRE
						: security->serving->security.verify_mode;
	pthread_mutex_lock(&security->lock);
	struct tls *tls = tls_accept(security->context, socket, verify_modes[mode]);
	pthread_mutex_unlock(&security->lock);
	return tls;
}

static uint32_t login_of(const void *digest) {
	uint32_t login;
	memcpy(&login, digest, sizeof(login));
	return MAX(login, LOGIN_AWAITED + 1);
}

uint32_t security_log_in(struct security *security, struct span user, struct span password) {
	struct digest offered;
	bool is_known = false;
	if (!digest_of(user, password, &offered))
		return LOGIN_AWAITED;
	pthread_mutex_lock(&security->lock);
	for (size_t at = 0; at < security->digests.length; at += sizeof(offered))
		is_known |=
			CRYPTO_memcmp(security->digests.data + at, &offered, sizeof(offered)) == 0;
	pthread_mutex_unlock(&security->lock);
	return is_known ? login_of(&offered) : LOGIN_AWAITED;
}

bool security_has_login(struct security *security, uint32_t login) {
	bool is_known = false;
	pthread_mutex_lock(&security->lock);
	for (size_t at = 0; at < security->digests.length; at += sizeof(struct digest))
		is_known |= login_of(security->digests.data + at) == login;
	pthread_mutex_unlock(&security->lock);
	return is_known;
}

void security_print_stats(const struct security *security, const struct stat_writer *writer) {
	if (security == NULL || !security->serving->security.tls)
		return;
	uint64_t refreshed_ms = security->refreshed_ms, expiry_s = security->expiry_s;
	uint64_t now_s = clock_wall_ms() / 1000;
	const struct stat_row rows[] = {
		{"time_since_server_cert_refresh", (clock_steady_ms() - refreshed_ms) / 1000,
		 NO_METRIC},
		{"ssl_cert_seconds_left", expiry_s - MIN(expiry_s, now_s),
		 GAUGE_METRIC("ssl_cert_seconds_left", "time until the certificate expires")},
		{0},
	};
	stat_rows(writer, rows);
}

// memcached shows OpenSSL's flags for the mode, and not the number that it was given.
void security_print_settings(const struct security_settings *settings,
			     const struct stat_writer *writer) {
	stat_yes_no(writer, "auth_enabled_sasl", settings->sasl);
	stat_text(writer, "auth_enabled_ascii", settings->auth_file ? settings->auth_file : "no");
	stat_yes_no(writer, "ssl_enabled", settings->tls);
	stat_text(writer, "ssl_chain_cert", settings->chain_cert);
	stat_text(writer, "ssl_key", settings->key);
	stat_number(writer, "ssl_verify_mode", (uint64_t)verify_modes[settings->verify_mode]);
	stat_text(writer, "ssl_ciphers", settings->ciphers);
	stat_text(writer, "ssl_ca_cert", settings->ca_cert);
	stat_yes_no(writer, "ssl_session_cache", settings->session_cache);
	stat_format(writer, "ssl_min_version", "tlsv1.%u", (unsigned)settings->min_version);
}
