import { expect, test } from "vitest";
import { amountIn, dollars } from "../../examples/quickstart/amounts.js";

test.each([
  ["refund 1,500", "$1,500"],
  ["Refund $1,234,567.8.", "$1,234,567.80"],
  ["Please refund me 19.99 USD\n", "$19.99"],
  ["250", "$250"],
])("%j is %s", (text, amount) => {
  expect(dollars(amountIn(text))).toBe(amount);
});

test("an amount that could mean something else is not guessed", () => {
  const numbers = [
    "1.500",
    "1,50",
    "1 500",
    "1\u202f500",
    "1'500",
    "1.500,00",
    "1,50,000",
    "0,500",
    "1e3",
    "-5",
    "0",
    "007",
  ];
  const words = [
    "2k",
    "5 hundred",
    "fifty",
    "50 cents",
    "50%",
    "€20",
    "20 EUR",
    "5 or 6",
    "order 66",
    "3 x 20",
    "５０",
    "",
  ];
  const texts = [...[...numbers, ...words, "9".repeat(20)].map((text) => `refund ${text}`), "do not refund 5"];
  expect(texts.filter(amountIn)).toEqual([]);
});
