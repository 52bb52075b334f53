#include "guard/secrets.h"

#include "base/files.h"

#include <string.h>
#include <strings.h>

/* A pattern has at most one star. Each list ends in NULL. */
// clang-format off
static const char *const secret_folders[] = {
    ".env", ".env.*", ".envs", ".secrets", "secrets.*", ".ssh", ".gnupg", ".aws", ".kube", NULL};

/* Secret whatever follows, since .env.sh and .env.js hold values too. */
static const char *const environment_files[] = {
    ".env", ".env.*", ".env-*", ".env_*", ".env~", "*.env", ".envrc", ".dev.vars", NULL};

static const char *const secret_files[] = {
    /* Keys */
    "*.pem", "*.key", "*.p12", "*.p8", "*.pfx", "*.ppk", "*.jks", "*.keystore", "*.kdbx",
    "id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*",
    /* Cloud accounts */
    "credentials*.json", ".credentials.json", "*_credentials.json", "credentials.toml",
    "credentials.yaml", "credentials.yml", "service-account*.json", "service_account*.json",
    "serviceaccountkey*.json", "client_secret*.json", "token*.json", "kubeconfig", "*.tfstate",
    "*.tfstate.backup", "terraform.tfvars", ".vault-token", ".s3cfg", ".boto",
    /* Logins of tools */
    ".netrc", "_netrc", ".npmrc", ".pypirc", ".git-credentials", ".dockercfg", ".pgpass",
    ".my.cnf", ".htpasswd", "secrets.*", ".secrets", ".secrets.*", NULL};

/* Plain names that are secret only in a certain folder. */
static const char *const secret_endings[] = {
    ".docker/config.json", ".codex/auth.json", ".gemini/oauth_creds.json", ".gem/credentials",
    ".cargo/credentials", "gh/hosts.yml", NULL};

static const char *const templates[] = {
    "*.example", "*.exemplo", "*.sample", "*.template", "*.tmpl", "*.tpl", "*.dist", "*.d.ts",
    "*-example", "*_example", "*-sample", "*_sample", "*-template", "*_template",
    "example.env", "sample.env", "template.env", "*.example.env", "*.sample.env",
    "*.example.json", "*.sample.json", "*.template.json", "*.schema.json",
    "*.example.yaml", "*.sample.yaml", "*.template.yaml", "*.example.yml", "*.sample.yml",
    "*.template.yml", "*.example.toml", "*.sample.toml", "*.template.toml", NULL};

/* Shell scripts are not here: secrets.sh is mostly a list of exports. */
static const char *const source_files[] = {
    "*.py", "*.pyi", "*.js", "*.mjs", "*.cjs", "*.jsx", "*.ts", "*.mts", "*.cts", "*.tsx", "*.vue",
    "*.svelte", "*.c", "*.h", "*.cc", "*.cpp", "*.hpp", "*.go", "*.rs", "*.java", "*.kt",
    "*.scala", "*.cs", "*.rb", "*.php", "*.pl", "*.pm", "*.swift", "*.m", "*.dart", "*.ex",
    "*.erl", "*.hs", "*.ml", "*.clj", "*.lua", "*.r", "*.zig", "*.tf", "*.proto", "*.sql",
    "*.md", "*.mdx", "*.rst", "*.html", "*.css", "*.pub", "tokeniz*.json", "tokenis*.json",
    /* What is compiled from them */
    "*.o", "*.d", "*.lo", "*.obj", "*.pyc", "*.class", "*.map", "*.gcno", "*.gcda", NULL};
// clang-format on

static bool matches(const char *pattern, const char *name, size_t length)
{
    const char *star = strchr(pattern, '*');
    if (star == NULL)
        return strcasecmp(pattern, name) == 0;
    size_t head = (size_t)(star - pattern);
    size_t tail = strlen(star + 1);
    return head + tail <= length && strncasecmp(name, pattern, head) == 0 &&
           strcasecmp(name + length - tail, star + 1) == 0;
}

static bool matches_any(const char *const *patterns, const char *name)
{
    size_t length = strlen(name);
    for (; *patterns != NULL; patterns++)
        if (matches(*patterns, name, length))
            return true;
    return false;
}

static bool has_secret_ending(const char *path)
{
    size_t length = strlen(path);
    for (const char *const *ending = secret_endings; *ending != NULL; ending++) {
        size_t tail = strlen(*ending);
        if (tail <= length && strcasecmp(path + length - tail, *ending) == 0 &&
            (tail == length || path[length - tail - 1] == '/'))
            return true;
    }
    return false;
}

bool bf_is_secret(const char *path, bool is_folder)
{
    const char *name = bf_path_name(path);
    bool suspect = is_folder
                       ? matches_any(secret_folders, name)
                       : matches_any(environment_files, name) || has_secret_ending(path) ||
                             (matches_any(secret_files, name) && !matches_any(source_files, name));
    return suspect && !matches_any(templates, name);
}

bool bf_is_secret_path(const char *path)
{
    BF_FREE char *above = bf_strdup(path);
    for (char *slash; (slash = strrchr(above, '/')) != NULL;) {
        *slash = '\0';
        if (bf_is_secret(above, true))
            return true;
    }
    return bf_is_secret(path, false);
}
