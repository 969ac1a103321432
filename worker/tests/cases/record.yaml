# Filters, exemptions, allow-lists, JSON in the middle of text, and CSV. All values are made up.
apiVersion: culvert.dev/v1alpha1
kind: MaskingRule
metadata:
  name: paths
spec:
  rules:
    - {name: typed, fields: ["$.ids[?(@.type == 'ssn' || @.level == 3)].value"], action: {replace: "#"}}
    - {name: ssn, fields: [$..ssn], action: {replace: "#"}}
    - {name: lists, fields: ["$.kin[*].tel", "$.cards[0]"], action: {replace: "#"}}
    - {name: greedy, regex: '\S+!\S+', action: {replace: "#"}}
    - {name: password, regex: '("password": ?")[^"]*', action: {replace: "$1#"}}
    - {name: email, detect: [Email], except: [$.from, "$.to[?@.public == true].address"], action: {replace: "@"}}
  tests:
    - name: a sibling before or after, in any spelling
      input: '{"ids":[{"value":1,"Type":"SS\u004e"},{"type":"tax","value":2},{"level":3.0,"value":3},{"type":"a","type":"ssn","value":4}]}'
      output: '{"ids":[{"value":"#","Type":"SS\u004e"},{"type":"tax","value":2},{"level":3.0,"value":"#"},{"type":"a","type":"ssn","value":"#"}]}'
    - name: a filter on one object in place of a list
      input: '{"ids":{"type":"ssn","value":1}}'
      output: '{"ids":{"type":"ssn","value":"#"}}'
    - name: an exemption matches exactly, and only for its rule
      input: '{"from":{"a":"li@example.com","ssn":1},"From":"li@example.com","to":[{"address":"li@example.com","public":true},{"address":"li@example.com","Public":true}]}'
      output: '{"from":{"a":"li@example.com","ssn":"#"},"From":"@","to":[{"address":"li@example.com","public":true},{"address":"@","Public":true}]}'
    - name: an exemption does not pass through arrays
      input: '[{"from":"li@example.com"}]'
      output: '[{"from":"@"}]'
    - name: an object in the middle of a log line
      format: Text
      input: '[main] li@example.com sent {"ssn":123456709,"m":"li\u0040example.com"} at 10'
      output: '[main] @ sent {"ssn":"#","m":"@"} at 10'
    - name: a line that only starts with a bracket
      format: Text
      input: '[main] ssn=none'
      output: '[main] ssn=#'
    - name: a regex for a whole member, on a line that is all JSON
      format: Text
      input: '{"password": "hunter2","ssn":1,"a":"x!y","b":2}'
      output: '{"password": "#","ssn":"#","a":"#","b":2}'
    - name: a list of one, written without its brackets
      input: '[{"kin":{"tel":1},"cards":"a"},{"cards":["a","b"]}]'
      output: '[{"kin":{"tel":"#"},"cards":"#"},{"cards":["#","b"]}]'
    - name: an object that a logger has cut short, or printed as Python does
      input: '["sent {\"ssn\":\"123-45","sent {''ssn'': 1}","sent {\"n\":"]'
      output: '["#","#","sent {\"n\":"]'
---
apiVersion: culvert.dev/v1alpha1
kind: MaskingRule
metadata:
  name: allow-list
spec:
  keepOnly: [$.id, "$.items[*].sku", $.note]
  rules:
    - {name: card, fields: [$.card.number], action: {partial: {keepLast: 4}}}
    - {name: email, detect: [Email]}
  tests:
    - name: a new field stays out, and a masked one stays in
      input: '{"new":"li@example.com","id":1,"ID":2,"card":{"cvv":1,"number":"5555555555554444"},"items":[{"sku":"a","n":1},{"n":2}],"note":"li@example.com"}'
      output: '{"id":1,"card":{"number":"************4444"},"items":[{"sku":"a"}],"note":"[REDACTED]"}'
    - name: a value where an object was expected
      input: '{"items":"Li Wei","card":"5555555555554444"}'
      output: '{}'
    - name: a record that is no object
      input: '"Li Wei"'
      output: 'null'
    - name: a line of text
      format: Text
      input: Li Wei
      output: ""
    - name: columns
      format: Csv
      input: "id,name,note\n1,Li Wei,ok\n"
      output: "id,name,note\n1,,ok\n"
---
apiVersion: culvert.dev/v1alpha1
kind: MaskingRule
metadata:
  name: csv
spec:
  rules:
    - {name: name, fields: [$.name], action: {replace: "a,b"}}
    - {name: typed, fields: ["$[?(@.type == 'ssn')].note"], action: {replace: "#"}}
    - {name: email, detect: [Email], action: {remove: {}}}
  tests:
    - name: quotes, line breaks and empty cells
      format: Csv
      input: "\"Name\", type ,note\r\nLi,\"x\",\"a \"\"b\"\"\r\nli@example.com.\"\r\n,ssn,5\" disk\r\n"
      output: "\"Name\", type ,note\r\n\"a,b\",\"x\",\"a \"\"b\"\"\r\n.\"\r\n,ssn,#\r\n"
    - name: a cut leaves no formula
      format: Csv
      input: "name;note\n;li@example.com=1+1"
      output: "name;note\n;'=1+1"
    - name: a row with a cell too many
      format: Csv
      input: "id,name\n1,Wei,Li"
      invalid: true
    - name: a quote that is never closed
      format: Csv
      input: "id,name\n\"1,Li\n2,Wu"
      invalid: true
    - name: values in place of a header
      format: Csv
      input: "1,Li\n2,Wu"
      invalid: true
