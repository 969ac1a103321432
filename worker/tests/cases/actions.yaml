# The keyed results are vectors: another implementation computed them from docs/masking.md. Users
# have stored such values, so none may ever change.
apiVersion: v1
kind: Secret
metadata:
  name: vectors
stringData:
  key: 0123456789abcdef0123456789abcdef
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: people
data:
  names: "\uFEFFAnn\r\n\r\n  Li Wei \nWei Chen\nJosé\nO'Neil\n张三\n"
---
apiVersion: culvert.dev/v1alpha1
kind: MaskingRule
metadata:
  name: actions
spec:
  tokenKey: {name: vectors, key: key}
  rules:
    - {name: token, fields: [$.token], action: {token: {domain: pii}}}
    - {name: plain, fields: [$.plain], action: {token: {}}}
    - name: found
      fields: [$.found]
      detect: [PaymentCard, Email, Iban, IpAddress, ChinaResidentId, ChinaMobile, UsSsn, Phone]
      action: {token: {domain: pii}}
    - {name: encrypt, fields: [$.encrypt], action: {encrypt: {domain: pii}}}
    - {name: year, fields: [$.year, $.both], action: {generalize: {date: Year}}}
    - {name: month, fields: [$.month], action: {generalize: {date: Month}}}
    - {name: bucket, fields: [$.bucket], action: {generalize: {bucket: 10}}}
    - {name: network, fields: [$.network], action: {generalize: {network: {}}}}
    - {name: digits, fields: [$.both], regex: '^\d\d'}
    - {name: remove, fields: [$..gone, "$.list[0]"], action: {remove: {}}}
    - {name: cut, fields: [$.cut], detect: [Email], action: {remove: {}}}
    - {name: names, fields: [$.names], dictionary: {configMap: {name: people, key: names}}, action: {replace: "#"}}
  tests:
    - name: a token depends on its domain, and not on the value's type
      input: '{"token":["5555555555554444",5555555555554444],"plain":"5555555555554444"}'
      output: '{"token":["tok1_0438c71f15452e5feffdb03e2667d69c","tok1_0438c71f15452e5feffdb03e2667d69c"],"plain":"tok1_83e6c417b3a615c8bf41b61bc2296516"}'
    - name: a detected number is normalised first
      input: '{"found":["5555%205555-5555-4444","卡５５５５５５５５５５５５４４４４","11010519491231002x"]}'
      output: '{"found":["tok1_0438c71f15452e5feffdb03e2667d69c","卡tok1_0438c71f15452e5feffdb03e2667d69c","tok1_216950b06183b8fbd82f1389fea01b1a"]}'
    - name: so are the other kinds
      input: '{"found":["Li@Example.COM","gb82 west 1234 5698 7654 32","2001:DB8:0::1","138 0013 8000","123-45-6709","+44 (0)20 7946 0958"]}'
      output: '{"found":["tok1_863b1beb1ff23a234b0762b13529f173","tok1_412092e57f512bb58cb60b7eb05c8b95","tok1_ebbd5053a42aa1aba98a62d90fa34cbd","tok1_78551c1c2fff95b3bd2893993d154486","tok1_2d60e95233ef0715b7422d46d08e9fbe","tok1_1681f37e6caf80e002195209c03bb0b8"]}'
    - name: encrypt
      input: '{"encrypt":["5555555555554444","\u674e"]}'
      output: '{"encrypt":["enc1(6aqVOUQhUXtzCRokqygSov6HRhd3dgJzdsoZW-GjROI)","enc1(p5SZ7j9jSobSud9_RLKzNfT1rw)"]}'
    - name: dates
      input: '{"year":["1985-07-21",19850721,"21.07.1985"],"month":["1985-07-21T10:00:00Z","1985年7月21日"]}'
      output: '{"year":["1985","1985","1985"],"month":["1985-07","1985-07"]}'
    - name: numbers and networks
      input: '{"bucket":[37,"40",39.9,-0.5,1e2],"network":["203.0.113.7","2001:db8:1:2::9"]}'
      output: '{"bucket":["30","40","30","-10","100"],"network":["203.0.113.0/24","2001:db8:1::/48"]}'
    - name: what cannot be generalised is hidden
      input: '{"year":"1985-02-30","month":"07/08/1985","bucket":["n/a",1e99],"network":"host","both":"1985-07-21"}'
      output: '{"year":"[REDACTED]","month":"[REDACTED]","bucket":["[REDACTED]","[REDACTED]"],"network":"[REDACTED]","both":"[REDACTED]"}'
    - name: a removed field takes one comma along
      input: '{ "gone": 1, "gone": {"a":[2]}, "a": 1.0 , "gone": null, "b": {"gone": "x"}, "list": [1, 2] }'
      output: '{ "a": 1.0, "b": {}, "list": [2] }'
    - name: a removed match is cut out
      input: '{"cut":"to li@example.com now","s":"{\"gone\":1,\"n\":2}"}'
      output: '{"cut":"to  now","s":"{\"n\":2}"}'
    - name: whole words in any letter case, and Chinese ones anywhere
      input: '{"names":"ANN, annual, Joann, annSmith42, JOSÉ, Jose\u0301, li wei chen, 请找张三吧"}'
      output: '{"names":"#, annual, Joann, #Smith42, #, #, #, 请找#吧"}'
    - name: other spaces, apostrophes and widths
      input: '{"names":"Li\u00a0Wei, Li \n Wei, O’Neil, ＡＮＮ"}'
      output: '{"names":"#, #, #, #"}'
