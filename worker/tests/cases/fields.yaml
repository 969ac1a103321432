# Rules that name fields. All values are made up.
apiVersion: culvert.dev/v1alpha1
kind: MaskingRule
metadata:
  name: fields
spec:
  rules:
    - {name: ssn, fields: [$..ssn], action: {replace: "***"}}
    - {name: kin, fields: [$.kin.tel], action: {replace: "***"}}
    - {name: chinese-name, fields: ["$['身份证']"], action: {replace: "***"}}
    - {name: address, fields: [$.address], action: {replace: "***"}}
    - {name: phone, fields: [$.phone], action: {partial: {keepFirst: 3, keepLast: 4}}}
  tests:
    - name: both sides of a change event
      input: '{"before":{"ssn":"123-45-6709"},"after":{"ssn":"123-45-6710"},"op":"u"}'
      output: '{"before":{"ssn":"***"},"after":{"ssn":"***"},"op":"u"}'
    - name: a path passes through arrays
      input: '{"kin":[{"tel":"1"},{"tel":["2","3"]}]}'
      output: '{"kin":[{"tel":"***"},{"tel":["***","***"]}]}'
    - name: an object is masked value by value
      input: '{"address":{"city":"Lyon","zip":69001}}'
      output: '{"address":{"city":"***","zip":"***"}}'
    - name: an escaped name
      input: '{"\u8eab\u4efd\u8bc1":"x1"}'
      output: '{"\u8eab\u4efd\u8bc1":"***"}'
    - name: another letter case
      input: '{"SSN":"123-45-6709"}'
      output: '{"SSN":"***"}'
    - name: duplicate keys
      input: '{"ssn":"123-45-6709","ssn":"123-45-6710"}'
      output: '{"ssn":"***","ssn":"***"}'
    - name: JSON inside a string
      input: '{"req":"{\"ssn\":\"123-45-6709\",\"n\":1.0}"}'
      output: '{"req":"{\"ssn\":\"***\",\"n\":1.0}"}'
    - name: other bytes stay as they came
      input: '{ "z": 98765432109876543210123, "amt":10.50,"e":1E2,"u":"\u00e9\/", "ssn":"1" }'
      output: '{ "z": 98765432109876543210123, "amt":10.50,"e":1E2,"u":"\u00e9\/", "ssn":"***" }'
    - name: null stays null
      input: '{"ssn":null}'
      output: '{"ssn":null}'
    - name: a number
      input: '{"phone":13800138000}'
      output: '{"phone":"138****8000"}'
    - name: separators stay
      input: '{"phone":"138-0013-8000"}'
      output: '{"phone":"138-****-8000"}'
    - name: a short value is hidden whole
      input: '{"phone":"5550199"}'
      output: '{"phone":"*******"}'
    - name: a record cut short
      input: '{"ssn":"123-45-6709"'
      invalid: true
    - name: a second value after the first
      input: '{"a":1} {"ssn":"123-45-6709"}'
      invalid: true
---
apiVersion: culvert.dev/v1alpha1
kind: MaskingRule
metadata:
  name: regex
spec:
  rules:
    - name: mobile
      fields: [$.text]
      regex: '\b(\d{3})\d{4}(\d{4})\b'
      required: true
      action: {replace: '$1xxxx$2'}
  tests:
    - name: letters after a group number are text
      input: '{"text":"call 13800138000"}'
      output: '{"text":"call 138xxxx8000"}'
    - name: a word boundary beside Chinese text
      input: '{"text":"请致电13800138000确认"}'
      output: '{"text":"请致电138xxxx8000确认"}'
    - name: a required rule that masks nothing
      input: '{"txet":"call 13800138000"}'
      invalid: true
