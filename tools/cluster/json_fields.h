// Structures as JSON. Each lists its members in an overload of `fields`, as for the transport's own messages, and
// becomes an array of them. Reading throws Failure on anything out of bounds, and makes all text printable.
#pragma once

#include <nlohmann/json.hpp>

#include "tools/host/examination.h"
#include "transport/control/serialization.h"

namespace spark::cluster {

template <class Value>
struct JsonForm {
  static Json write(const Value& value) {
    if constexpr (std::is_scalar_v<Value>) {
      return value;
    } else {
      // `fields` hands out references for the reader's sake; nothing is written through them here.
      return std::apply([]<class... Members>(
                            const Members&... members) { return Json::array({JsonForm<Members>::write(members)...}); },
                        fields(const_cast<Value&>(value)));
    }
  }

  static void read(const Json& json, Value& value) {
    if constexpr (std::is_enum_v<Value>) {
      std::make_unsigned_t<Value> number = 0;
      JsonForm<decltype(number)>::read(json, number);
      requireWellFormed(number <= static_cast<decltype(number)>(lastValue(value)), "unknown choice");
      value = static_cast<Value>(number);
    } else if constexpr (std::is_scalar_v<Value>) {
      const bool fits = std::is_same_v<Value, bool>       ? json.is_boolean()
                        : std::is_floating_point_v<Value> ? json.is_number()
                        : std::is_signed_v<Value>         ? json.is_number_integer()
                                                          : json.is_number_unsigned();
      requireWellFormed(fits && Json(value = json.get<Value>()) == json, "a value of another type or size");
    } else {
      std::apply(
          [&]<class... Members>(Members&... members) {
            requireWellFormed(json.is_array() && json.size() == sizeof...(members), "number of fields");
            [[maybe_unused]] size_t at = 0;
            (JsonForm<Members>::read(json[at++], members), ...);
          },
          fields(value));
    }
  }
};

template <class List>
struct JsonList {
  using Item = typename List::value_type;

  static Json write(const List& items) {
    Json json = Json::array();
    for (const Item& item : items) json.push_back(JsonForm<Item>::write(item));
    return json;
  }

  static void read(const Json& json, List& items) {
    constexpr size_t kMostItems = 4096;
    requireWellFormed(json.is_array() && json.size() <= kMostItems, "list");
    if constexpr (requires { items.resize(0); }) items.resize(json.size());
    requireWellFormed(items.size() == json.size(), "length of a list");
    for (size_t at = 0; at < items.size(); at++) JsonForm<Item>::read(json[at], items[at]);
  }
};

template <class Item>
struct JsonForm<std::vector<Item>> : JsonList<std::vector<Item>> {};
template <class Item, size_t count>
struct JsonForm<std::array<Item, count>> : JsonList<std::array<Item, count>> {};

template <class Value>
struct JsonForm<std::optional<Value>> {
  static Json write(const std::optional<Value>& value) { return value ? JsonForm<Value>::write(*value) : Json(); }
  static void read(const Json& json, std::optional<Value>& value) {
    if (!json.is_null()) JsonForm<Value>::read(json, *(value = Value{}));
  }
};

template <>
struct JsonForm<std::string> {
  static Json write(const std::string& text) { return printable(text.substr(0, kMaxTextBytes)); }
  static void read(const Json& json, std::string& text) {
    requireWellFormed(json.is_string() && json.get_ref<const std::string&>().size() <= kMaxTextBytes, "text");
    text = printable(json.get_ref<const std::string&>());
  }
};

template <>
struct JsonForm<Duration> {
  static Json write(Duration duration) { return duration.count(); }
  static void read(const Json& json, Duration& duration) {
    Duration::rep count = 0;
    JsonForm<Duration::rep>::read(json, count);
    duration = Duration(count);
  }
};

template <>
struct JsonForm<Time> {
  static Json write(Time time) { return JsonForm<Duration>::write(time.time_since_epoch()); }
  static void read(const Json& json, Time& time) {
    Duration since{};
    JsonForm<Duration>::read(json, since);
    time = Time(since);
  }
};

template <>
struct JsonForm<Address> {
  static Json write(const Address& address) { return address.text(); }
  static void read(const Json& json, Address& address) {
    const std::optional<Address> parsed = json.is_string() ? Address::parse(json.get<std::string>()) : std::nullopt;
    requireWellFormed(parsed.has_value(), "address");
    address = *parsed;
  }
};

// It has a format of its own.
template <>
struct JsonForm<Examination> {
  static Json write(const Examination& examination) { return toJson(examination); }
  static void read(const Json& json, Examination& examination) { examination = examinationFrom(json, "its snapshot"); }
};

}  // namespace spark::cluster
