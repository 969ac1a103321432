# Where rules meet, and where a value hides. All values are made up.
apiVersion: culvert.dev/v1alpha1
kind: MaskingRule
metadata:
  name: edges
spec:
  rules:
    - {name: pan, fields: [$.pan], action: {partial: {keepFirst: 6, keepLast: 4}}}
    - {name: tail, fields: [$.both], action: {partial: {keepLast: 4}}}
    - {name: head, fields: [$.both], action: {partial: {keepFirst: 4}}}
    - {name: second, fields: ["$.list[1]"], action: {replace: "a\"b"}}
    - {name: named, fields: [$.code], regex: '(?<area>\d{3})-\d{4}', action: {replace: '${area}-\$'}}
    - {name: note, fields: [$.note], detect: [PaymentCard, Email]}
  tests:
    - name: two partial masks keep only what both keep
      input: '{"both":"1234567890"}'
      output: '{"both":"**********"}'
    - name: an index, and a replacement that needs escaping
      input: '{"list":["a","b","c"]}'
      output: '{"list":["a","a\"b","c"]}'
    - name: a named group and a dollar sign
      input: '{"code":"x 555-0199 y"}'
      output: '{"code":"x 555-$ y"}'
    - name: JSON that was encoded twice
      input: '{"note":"{\"a\":\"{\\\"b\\\":\\\"li@example.com\\\"}\"}"}'
      output: '{"note":"{\"a\":\"{\\\"b\\\":\\\"[REDACTED]\\\"}\"}"}'
    - name: a record that is one JSON string
      input: '"{\"pan\":\"5555555555554444\"}"'
      output: '"{\"pan\":\"555555******4444\"}"'
    - name: broken JSON that names a masked field
      input: '["{\"pan\":\"5555555555554444"]'
      output: '["[REDACTED]"]'
    - name: broken JSON whose escapes hide a match
      input: '{"note":"{\"m\":\"li\\u0040example.com"}'
      output: '{"note":"{\"m\":\"[REDACTED]"}'
    - name: keys that become equal
      input: '{"note":{"li@example.com":1,"wu@example.com":2}}'
      output: '{"note":{"[REDACTED]":1,"[REDACTED]_2":2}}'
    - name: a card that fails its checksum is masked by field, but not detected
      input: '{"pan":"5555555555554445","note":"5555555555554445"}'
      output: '{"pan":"555555******4445","note":"5555555555554445"}'
    - name: a zero byte in text
      format: Text
      input: "5\x005\x005\x00"
      invalid: true
