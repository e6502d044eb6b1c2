# cmake -DINPUT=file -DOUTPUT=file.inc -P EmbedFile.cmake
# Writes the input's bytes as a C++ string_view literal.
file(READ "${INPUT}" bytes HEX)
string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${bytes}")
file(WRITE "${OUTPUT}" "\"${escaped}\"sv\n")
