#include "engine/support/json.h"

#include <gtest/gtest.h>

#include "nodediff/error.h"

namespace nodediff {
namespace {

TEST(Json, MembersComeInTheOrderOfTheDocument) {
  std::string keys;
  const JsonValue json = JsonValue::parse(R"({"z":1,"b":{"c":[]},"y":null,"a":"\n\n","x":[0],"e":true,"d":-0.5})");
  for (const auto& [key, value] : json.members()) keys += key;
  EXPECT_EQ(keys, "zbyaxed");
}

TEST(Json, DeepNestingIsRefusedButBracketsInTextAreNot) {
  const std::string deep = std::string(200'000, '[') + std::string(200'000, ']');
  EXPECT_THROW(JsonValue::parse(deep), Error);
  EXPECT_EQ(JsonValue::parse('"' + deep + '"').string(), deep);
}

TEST(Json, AnIntegerThatDoesNotFitIsRefused) {
  const JsonValue json = JsonValue::parse("9223372036854775808");
  EXPECT_EQ(json.natural(), std::uint64_t{1} << 63U);
  EXPECT_THROW(json.integer(), Error);
}

TEST(Json, ACompactDocumentHasNoSpacesAtAnyDepth) {
  JsonWriter json;
  json.object(JsonWriter::Layout::Compact).key("a").strings({"x y", "\"\n"});
  json.key("b").object().key("c").boolean(true);
  EXPECT_EQ(json.end().end().finish(), "{\"a\":[\"x y\",\"\\\"\\u000a\"],\"b\":{\"c\":true}}\n");
}

}  // namespace
}  // namespace nodediff
