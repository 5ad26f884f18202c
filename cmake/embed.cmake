# Writes OUTPUT, a C++ source that defines the string_view nodediff::NAME as the text of FILES, joined.
set(joined "")
foreach(file IN LISTS FILES)
  file(READ ${file} contents)
  string(APPEND joined "${contents}")
endforeach()
file(WRITE ${OUTPUT} "#include <string_view>
namespace nodediff {
extern const std::string_view ${NAME} = R\"embedded(${joined})embedded\";
}
")
