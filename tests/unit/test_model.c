#include "scratch.h"

#include "bench/model/model.h"

struct outcome {
    struct bf_arm arm;
    struct bf_err err;
};

static void outcome_free(struct outcome *outcome)
{
    bf_record_free(&bf_arm_shape, &outcome->arm);
}

#define OUTCOME BF_AUTO(outcome_free) struct outcome
#define RESOLVE(apis, ...) resolve(apis, (struct bf_model_choice){__VA_ARGS__})

static struct outcome resolve(const char *apis, struct bf_model_choice choice)
{
    BF_STRINGS list = {0};
    bf_strings_split(&list, apis, " ");
    choice.apis = &list;
    struct outcome outcome;
    bf_record_init(&bf_arm_shape, &outcome.arm);
    outcome.arm.harness = bf_strdup("agent");
    if (bf_model_resolve(&choice, &outcome.arm, &outcome.err) == 0)
        outcome.err = (struct bf_err){0};
    return outcome;
}

static void assert_refused(struct outcome outcome, const char *words)
{
    assert_int_equal(outcome.err.code, BF_EINPUT);
    assert_contains(outcome.err.msg, words);
    outcome_free(&outcome);
}

static void assert_price(struct outcome outcome, double in, double out, double cached, double write)
{
    assert_string_equal(outcome.err.msg, "");
    assert_near(outcome.arm.price.input, in, 1e-9);
    assert_near(outcome.arm.price.output, out, 1e-9);
    assert_near(outcome.arm.price.cached, cached, 1e-9);
    assert_near(outcome.arm.price.cache_write, write, 1e-9);
    outcome_free(&outcome);
}

static void takes_the_first_api_that_the_provider_offers(BF_UNUSED void **state)
{
    OUTCOME direct = RESOLVE("openai-chat anthropic", .model = "anthropic/claude");
    assert_string_equal(direct.arm.api, "anthropic");
    assert_string_equal(direct.arm.key_secret, "ANTHROPIC_API_KEY");
    assert_int_equal(cJSON_GetArraySize(direct.arm.upstreams), 1);
    assert_true(isnan(direct.arm.price.input));

    OUTCOME deepseek = RESOLVE("anthropic", .model = "DeepSeek/deepseek-v4-pro");
    assert_string_equal(bf_json_text(deepseek.arm.upstreams, "anthropic"),
                        "https://api.deepseek.com/anthropic/v1");
    OUTCOME no_model = RESOLVE("", .capped = true);
    assert_int_equal(no_model.err.code, 0);
    assert_null(no_model.arm.api);
}

static void takes_a_base_url_as_people_paste_it(BF_UNUSED void **state)
{
    static const char *const cases[][3] = {
        {"http://gpu:8000", "http://gpu:8000/v1", "http://gpu:8000/v1"},
        {"http://gpu:8000/v1/", "http://gpu:8000/v1", "http://gpu:8000/v1"},
        {"https://a.test/v1/chat/completions", "https://a.test/v1", "https://a.test/v1"},
        {"https://a.test/own", "https://a.test/own", "https://a.test/own/v1"},
    };
    for (size_t i = 0; i < BF_COUNT(cases); i++) {
        OUTCOME got = RESOLVE("openai-chat anthropic", .model = "own/a/b", .base_url = cases[i][0]);
        assert_string_equal(bf_json_text(got.arm.upstreams, "openai-chat"), cases[i][1]);
        assert_string_equal(bf_json_text(got.arm.upstreams, "anthropic"), cases[i][2]);
        assert_null(got.arm.key_secret);
    }
}

static void names_what_is_wrong(BF_UNUSED void **state)
{
    assert_refused(RESOLVE("openai-responses", .model = "anthropic/claude"),
                   "offers only anthropic");
    assert_refused(RESOLVE("anthropic", .model = NULL), "give --model");
    assert_refused(RESOLVE("anthropic", .model = "claude"), "PROVIDER/NAME");
    assert_refused(RESOLVE("anthropic", .model = "anthropic/a\"b"), "PROVIDER/NAME");
    assert_refused(RESOLVE("anthropic", .model = "antropic/claude"), "did you mean anthropic");
    assert_refused(RESOLVE("anthropic", .model = "own/m"), "--base-url");
    assert_refused(RESOLVE("anthropic", .model = "openrouter/a/b:online"), "searches the web");
    assert_refused(RESOLVE("anthropic", .model = "anthropic/m", .effort = "very high"), "one word");
    assert_refused(RESOLVE("anthropic", .model = "a/m", .base_url = "gpu:8000"), "not a URL");
    assert_refused(RESOLVE("anthropic", .model = "a/m", .base_url = "http://"), "not a URL");
    assert_refused(RESOLVE("anthropic", .model = "a/m", .base_url = "http://u:p@gpu"), "password");
    assert_refused(RESOLVE("anthropic", .model = "anthropic/m", .capped = true), "needs the price");
    static const char *const prices[] = {"3,15", "3,15,1,2,3", "3,,1", "3,-1,1", "nan,1,1", ""};
    for (size_t i = 0; i < BF_COUNT(prices); i++)
        assert_refused(RESOLVE("anthropic", .model = "anthropic/m", .price = prices[i]), "IN,OUT");
}

static struct outcome priced(const char *model, const char *text)
{
    put_file("prices.json", text);
    return RESOLVE("openai-chat", .model = model, .prices_file = "prices.json", .capped = true);
}

static void reads_prices(BF_UNUSED void **state)
{
    assert_price(RESOLVE("anthropic", .model = "anthropic/m", .price = "$3, 15,0.3"), 3, 15, 0.3,
                 3);
    static const char file[] =
        "\xef\xbb\xbf{\"sample_spec\": {\"input_cost_per_token\": \"a note\"},\r\n"
        "\"m\": {\"input_cost_per_token\": 1e-6, \"output_cost_per_token\": 2e-6,\r\n"
        "  \"input_cost_per_token_above_200k_tokens_batches\": 1e-7,\r\n"
        "  \"input_cost_per_token_above_272k_tokens\": 2e-6},\r\n"
        "\"deepseek/M\": {\"input_cost_per_token\": 3e-6, \"output_cost_per_token\": \"4e-6\",\r\n"
        "  \"cache_read_input_token_cost\": 1e-7, \"cache_creation_input_token_cost\": 0}}";
    assert_price(priced("deepseek/m", file), 3, 4, 0.1, 0);
    assert_price(priced("openai/m", file), 1, 2, 1, 1);
    OUTCOME tiered = priced("openai/m", file);
    assert_int_equal(tiered.arm.price.long_after, 272000);
    assert_near(tiered.arm.price.long_input, 2, 1e-9);
    assert_near(tiered.arm.price.long_output, 2, 1e-9);

    assert_refused(priced("openai/other", file), "add the model to prices.json");
    assert_refused(priced("openai/m", "[]"), "LiteLLM's format");
    assert_refused(priced("openai/m", "{\n\"m\": }"), "line 2");
    assert_refused(priced("openai/m", "{\"m\": {\"input_cost_per_token\": 3}}"), "for one token");
    assert_refused(priced("openai/m", "{\"m\": {\"input\": 3}}"), "needs both");
    assert_refused(RESOLVE("anthropic", .model = "anthropic/m", .prices_file = "absent"), "absent");
}

static void takes_the_key_from_the_usual_variable(BF_UNUSED void **state)
{
    BF_JSON *secrets = cJSON_CreateObject();
    struct bf_err err;
    setenv("MY_LAB_API_KEY", "lab-key\r\n", 1);
    OUTCOME lab = RESOLVE("anthropic", .model = "my-lab/m", .base_url = "http://gpu");
    assert_done(bf_model_add_key(&lab.arm, secrets, &err), err);
    assert_string_equal(bf_json_text(secrets, "MY_LAB_API_KEY"), "lab-key");

    setenv("MY_LAB_API_KEY", "a\nHeader: b", 1);
    assert_int_equal(bf_model_add_key(&lab.arm, secrets, &err), -1);
    assert_null(strstr(err.msg, "Header"));
    unsetenv("MY_LAB_API_KEY");
    assert_int_equal(bf_model_add_key(&lab.arm, secrets, &err), -1);
    assert_contains(err.msg, "MY_LAB_API_KEY is not set");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(takes_the_first_api_that_the_provider_offers),
        cmocka_unit_test(takes_a_base_url_as_people_paste_it),
        cmocka_unit_test(names_what_is_wrong),
        scratch_test(reads_prices),
        cmocka_unit_test(takes_the_key_from_the_usual_variable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
