// A message as text. Current protobuf makes DebugString differ from run to run.
#pragma once

#include <google/protobuf/text_format.h>

#include <string>

namespace steptrace {

inline std::string OneLine(const google::protobuf::Message& message) {
  google::protobuf::TextFormat::Printer printer;
  printer.SetSingleLineMode(true);
  std::string text;
  if (printer.PrintToString(message, &text) && text.ends_with(' ')) text.pop_back();
  return text;
}

}  // namespace steptrace
