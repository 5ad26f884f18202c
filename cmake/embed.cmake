# Writes OUTPUT, a C++ source that defines the string_view nodediff::NAME as the text of FILES, joined. With NAMES_FROM,
# each starts with a form feed and a line that holds its path from that folder.
string(ASCII 12 form_feed)
set(joined "")
foreach(file IN LISTS FILES)
  file(READ ${file} contents)
  if(NAMES_FROM)
    file(RELATIVE_PATH name ${NAMES_FROM} ${file})
    string(APPEND joined "${form_feed}${name}\n")
  endif()
  string(APPEND joined "${contents}")
endforeach()
file(WRITE ${OUTPUT} "#include <string_view>
namespace nodediff {
extern const std::string_view ${NAME} = R\"embedded(${joined})embedded\";
}
")
