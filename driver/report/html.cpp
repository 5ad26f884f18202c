#include "driver/report/escape.h"
#include "driver/report/formats.h"
#include "engine/support/text.h"

namespace nodediff {

// The files in page/, embedded by cmake/parts/report.cmake.
extern const std::string_view page_style;
extern const std::string_view page_script;

std::string html_report(std::string_view json, std::string_view title) {
  // With no '<' in the data, no name can end its element.
  std::string data;
  for (const char letter : json) {
    if (letter == '<') {
      data += "\\u003c";
    } else {
      data += letter;
    }
  }
  return text(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<title>nodediff: {}</title>
<style>
{}</style>
</head>
<body>
<main id="page"><noscript>This report needs JavaScript.</noscript></main>
<script id="data" type="application/json">
{}</script>
<script>
{}</script>
</body>
</html>
)",
              xml_text(title), page_style, data, page_script);
}

}  // namespace nodediff
