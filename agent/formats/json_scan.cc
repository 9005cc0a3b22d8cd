#include "agent/formats/json_scan.h"

#include <algorithm>

#include "trace/text.h"
#include "trace/vocabulary.h"

namespace steptrace::json {
namespace {

struct Decimal {
  bool negative;
  std::string_view whole;
  std::string_view fraction;
  int64_t exponent;
};

std::optional<Decimal> SplitNumber(std::string_view text) {
  const auto take = [&](char c) {
    const bool found = text.starts_with(c);
    text.remove_prefix(found);
    return found;
  };
  const auto take_digits = [&] {
    const std::string_view digits(text.begin(), std::ranges::find_if_not(text, IsDigit));
    text.remove_prefix(digits.size());
    return digits;
  };
  Decimal number = {.negative = take('-'), .whole = take_digits()};
  if (number.whole.empty() || (number.whole.size() > 1 && number.whole[0] == '0')) {
    return std::nullopt;
  }
  if (take('.') && (number.fraction = take_digits()).empty()) return std::nullopt;
  if (take('e') || take('E')) {
    const bool negative = !take('+') && take('-');
    const std::optional<int64_t> exponent = ParseInteger(take_digits());
    if (!exponent || *exponent > 400) return std::nullopt;
    number.exponent = negative ? -*exponent : *exponent;
  }
  if (!text.empty()) return std::nullopt;
  return number;
}

const char* StringEnd(const char* at, const char* end) {
  for (const char* quote = at + 1; quote < end; ++quote) {
    quote = static_cast<const char*>(std::memchr(quote, '"', end - quote));
    if (quote == nullptr) break;
    const char* escapes = quote;
    while (escapes[-1] == '\\') --escapes;
    if ((quote - escapes) % 2 == 0) return quote + 1;
  }
  return end;
}

const char* CompoundEnd(const char* at, const char* end) {
  for (int depth = 0; at < end;) {
    const char c = *at;
    if (c == '"') {
      const char* string = std::exchange(at, StringEnd(at, end));
      // After a bare quote, strings and structure have changed places. Stop before it spreads.
      if (std::memchr(string, '\n', at - string) != nullptr) return nullptr;
      continue;
    }
    ++at;
    // Setting this bit makes a square bracket a curly one.
    depth += ((c | 0x20) == '{') - ((c | 0x20) == '}');
    if (depth == 0) return at;
  }
  return end;
}

const char* SplitObject(const char* at, const char* end, bool in_args,
                        std::vector<Member>& members) {
  at = SkipSpace(at + 1);
  if (*at == '}') return at + 1;
  while (at < end) {
    std::string_view key;
    const char* value = ReadKey(at, end, key);
    if (value == nullptr) {
      return *at == '"' && SkipSpace(StringEnd(at, end)) >= end ? end : nullptr;
    }
    value = SkipSpace(value);
    if (!in_args && key == "args" && *value == '{') {
      at = SplitObject(value, end, true, members);
    } else if ((at = ValueEnd(value, end)) != nullptr) {
      members.push_back({key, {value, at}, in_args});
    }
    if (at == nullptr) return nullptr;
    at = SkipSpace(at);
    if (at >= end) break;
    if (*at == '}') return at + 1;
    if (*at != ',') return nullptr;
    at = SkipSpace(at + 1);
  }
  return end;
}

}  // namespace

std::optional<int64_t> MicrosecondsToNs(std::string_view text) {
  const std::optional<Decimal> number = SplitNumber(Unquoted(text));
  if (!number) return std::nullopt;
  const auto whole = std::ssize(number->whole);
  const auto digit = [&](int64_t place) {
    if (place < 0 || place >= whole + std::ssize(number->fraction)) return 0;
    return (place < whole ? number->whole[place] : number->fraction[place - whole]) - '0';
  };
  const int64_t places = whole + number->exponent + 3;
  int64_t ns = 0;
  for (int64_t place = 0; place < places; ++place) {
    if (ns >= kTimeLimit / 10) return std::nullopt;
    ns = ns * 10 + digit(place);
  }
  ns += digit(places) >= 5;
  return number->negative ? -ns : ns;
}

bool IsNumber(std::string_view text) { return SplitNumber(text).has_value(); }

const char* ValueEnd(const char* at, const char* end) {
  if (at >= end) return end;
  if (*at == '"') return StringEnd(at, end);
  if (*at == '[' || *at == '{') return CompoundEnd(at, end);
  const char* stop = at;
  while (stop < end && *stop != ',' && *stop != '}' && *stop != ']' && *stop != '"' &&
         !IsSpace(*stop)) {
    ++stop;
  }
  return stop == at ? nullptr : stop;
}

const char* ReadKey(const char* at, const char* end, std::string_view& key) {
  if (at >= end || *at != '"') return nullptr;
  const char* key_end = StringEnd(at, end);
  const char* colon = SkipSpace(key_end);
  if (colon >= end || *colon != ':') return nullptr;
  key = {at + 1, key_end - 1};
  return colon + 1;
}

const char* SplitEvent(const char* at, const char* end, std::vector<Member>& members) {
  members.clear();
  return *at == '{' ? SplitObject(at, end, false, members) : nullptr;
}

}  // namespace steptrace::json
