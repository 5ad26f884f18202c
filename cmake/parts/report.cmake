# The HTML report's style and script, compiled into the library. The scripts are joined in this order.
set(page ${PROJECT_SOURCE_DIR}/driver/report/page)
set(page_style ${page}/style.css)
set(page_script common.js table.js chart.js graph.js causes.js finding.js model.js zoo.js hunt.js main.js)
list(TRANSFORM page_script PREPEND ${page}/)

foreach(name page_style page_script)
  set(source ${PROJECT_BINARY_DIR}/generated/${name}.cpp)
  add_custom_command(OUTPUT ${source}
    COMMAND ${CMAKE_COMMAND} -DNAME=${name} "-DFILES=${${name}}" -DOUTPUT=${source}
            -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
    DEPENDS ${${name}} ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
    VERBATIM)
  target_sources(nodediff-driver PRIVATE ${source})
endforeach()
