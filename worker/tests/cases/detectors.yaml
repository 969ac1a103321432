# Rules that search the whole record. All values are made up.
apiVersion: culvert.dev/v1alpha1
kind: MaskingRule
metadata:
  name: detectors
spec:
  rules:
    - {name: id, detect: [ChinaResidentId], action: {replace: "[CN_ID]"}}
    - {name: card, detect: [PaymentCard], action: {replace: "[CARD]"}}
    - {name: mobile, detect: [ChinaMobile], action: {replace: "[PHONE]"}}
    - {name: email, detect: [Email], action: {replace: "[EMAIL]"}}
  tests:
    - name: a card stored as a number
      input: '{"n":5555555555554444,"qty":2}'
      output: '{"n":"[CARD]","qty":2}'
    - name: an escaped digit
      input: '{"m":"\u00313800138000"}'
      output: '{"m":"[PHONE]"}'
    - name: right after an escape
      input: '{"m":"tel\n13800138000"}'
      output: '{"m":"tel\n[PHONE]"}'
    - name: the first of two duplicate keys
      input: '{"memo":"li@example.com","memo":"ok"}'
      output: '{"memo":"[EMAIL]","memo":"ok"}'
    - name: an address as an object key
      input: '{"scores":{"li@example.com":3}}'
      output: '{"scores":{"[EMAIL]":3}}'
    - name: touching Chinese text
      format: Text
      input: 请退款到5555555555554444谢谢
      output: 请退款到[CARD]谢谢
    - name: full-width digits
      format: Text
      input: 电话：１３８－００１３－８０００，Ａ座
      output: 电话：[PHONE]，Ａ座
    - name: an ID that ends in a small x
      format: Text
      input: id=11010519491231002x;
      output: id=[CN_ID];
    - name: a spaced card before its expiry date
      format: Text
      input: pay 5555 5555 5555 4444 09/29
      output: pay [CARD] 09/29
    - name: nineteen digits, and the 2-series
      format: Text
      input: 6200-0012-3456-7890-128 2223003122003222
      output: "[CARD] [CARD]"
    - name: a time, a UUID and a waybill that pass the Luhn check
      format: Text
      input: t=1767225600009 req=41111111-1111-4008-8abc-def012345678 wb=9955555555555544440000001
      output: t=1767225600009 req=41111111-1111-4008-8abc-def012345678 wb=9955555555555544440000001
    - name: valid as an ID and as a card
      format: Text
      input: no. 620102188001010755
      output: no. [CN_ID]
    - name: a match inside a longer match
      format: Text
      input: 13800138000@example.com
      output: "[EMAIL]"
